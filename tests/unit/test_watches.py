import asyncio

from shorttail.kube import kinds
from shorttail.observe.cluster import Key
from shorttail.runtime.watches import Watches
from tests.support.objects import body, cluster_with


def test_a_deletion_that_the_watch_missed_is_found_by_listing():
    kept, gone = (body(name, spec={}) for name in ("kept", "gone"))

    class Api:
        async def items(self, kind, _namespace):
            if kind is kinds.SERVICE:
                yield kept

    cluster = cluster_with()
    for service in (kept, gone):
        cluster.put(kinds.SERVICE, service)
    asyncio.run(Watches(Api(), cluster).list_all())
    assert cluster.keys(kinds.SERVICE) == [Key(kinds.SERVICE, "ns", "kept")]
