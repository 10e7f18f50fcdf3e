"""How long a new leader takes to move traffic off a lost pool, while Prometheus hangs.

shorttail sandbox run -- python -m tests.benchmarks.takeover
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime

from shorttail.sandbox.network import HOST
from tests.benchmarks.reaction import seconds_until_moved
from tests.support import secured
from tests.support.cluster import (
    Namespace,
    eventually,
    forwarded,
    holder,
    namespace,
    resource,
    upgrade_operator,
)
from tests.support.specs import TWO_REGIONS

TRIALS = 5


def when(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return time.time()


def trial(system, early, late):
    """`early` loses its pool while nobody leads, and `late` as soon as the next leader does."""
    eventually(lambda: all(pod["status"]["containerStatuses"][0]["ready"] for pod in system.pods()))
    before = holder(system)
    system.fault(system.pods(before.partition("_")[0])[0], crash=time.time())
    early.fault(early.pods("chat-east")[0], crash="now")
    when(lambda: holder(system) != before)
    led = datetime.fromisoformat(system.read("leases", "shorttail")["spec"]["acquireTime"])
    with ThreadPoolExecutor() as threads:
        after = threads.submit(seconds_until_moved, late, "east", "crash", "now")
        moved = when(lambda: "chat-east" not in early.weights("chat"))
        return moved - led.timestamp(), after.result()


def main():
    hanging, over = threading.Event(), threading.Event()

    def answer(request):
        """The first query of a pass is answered, so Prometheus does not seem to be down."""
        if hanging.is_set() and "query=time%28%29+%2A+vector" not in request.path:
            over.wait(60)
        return forwarded(request.path)

    with secured.server(answer, HOST) as url, ExitStack() as stack:
        stack.callback(over.set)
        upgrade_operator({"prometheus": {"url": url}})
        spaces = [stack.enter_context(namespace()) for _ in range(2 * TRIALS)]
        model = {
            "capacity": {"requestsPerSecond": 20},
            "gpus": None,
            "args": ["--sim-cold-start=40s"],
        }
        for ns in spaces:
            ns.apply(resource("chat", model=model, regions=TWO_REGIONS, routing=ns.routing))
        for ns in spaces:
            ns.until_ready("chat", 2, seconds=300)
            eventually(lambda ns=ns: ns.weights("chat")["chat-east"] == 100)
        hanging.set()
        system = Namespace("shorttail-system")
        times = [trial(system, *spaces[at : at + 2]) for at in range(0, len(spaces), 2)]
    print("Lost while nobody led, from leading:", [f"{early:.2f} s" for early, _ in times])
    print("Lost as the new leader began, from the loss:", [f"{late:.2f} s" for _, late in times])


if __name__ == "__main__":
    main()
