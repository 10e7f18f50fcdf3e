"""The phases of a cold start as reported, beside what was injected. Run it in the sandbox."""

from shorttail.explain.starts import phases
from tests.support.cluster import namespace
from tests.support.starts import cold_start

for injected in ((12, 4, 8, 3), (3, 15, 6, 5), (2, 3, 20, 4), (4, 5, 3, 14)):
    with namespace() as ns:
        start = cold_start(ns, *injected)
    print(f"Injected {injected}, reported {tuple(phases(start).values())}. {start.longest}")
