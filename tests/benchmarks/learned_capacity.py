"""Learned capacity beside what a load sweep finds, for two sizes of simulated engine.

Run inside the sandbox. The operator learns from the real engine process, gateway and Prometheus,
through one rise in load. The sweep needs hours of traffic at each rate to place a p95, so it
drives the same batching code in virtual time.
"""

import asyncio
import math
import os
import random
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from shorttail.sandbox.engine.batching import Batcher, Hardware, Job
from shorttail.sandbox.load import LoadGenerator, Request
from tests.support.cluster import namespace, resource

TARGET_SECONDS = 0.75
ENGINES = {"small": Hardware(4, 0.012), "large": Hardware(24, 0.02)}
RISE_SECONDS, PEAK_SECONDS = 120, 20
OVERLOAD = 1.7
SEED = int(os.environ.get("SEED", 1))


def requests(rate_at, seconds, seed):
    chance, offset = random.Random(seed), 0.0
    while (offset := offset + chance.expovariate(rate_at(offset))) < seconds:
        yield Request(
            offset, int(chance.lognormvariate(6, 0.6)), int(chance.lognormvariate(4.3, 0.5))
        )


def p95_of(hardware, coming):
    coming = deque(coming)
    batcher, now, waits = Batcher(hardware), 0.0, []
    while coming:
        if not (batcher.running or batcher.waiting):
            now = max(now, coming[0].offset)
        while coming and coming[0].offset <= now:
            request = coming.popleft()
            batcher.waiting.append(Job(request.input_tokens, request.output_tokens, request.offset))
        now += batcher.begin_step(now)
        waits += [now - job.arrived_at for job in batcher.end_step() if job.produced == 1]
    return sorted(waits)[math.ceil(0.95 * len(waits)) - 1]


def swept(hardware, at_rate=lambda rate: requests(lambda _: rate, 12_000 / rate, seed=0)):
    low, high = 0.5, 32
    while high / low > 1.01:
        middle = math.sqrt(low * high)
        low, high = (
            (middle, high) if p95_of(hardware, at_rate(middle)) <= TARGET_SECONDS else (low, middle)
        )
    return low


def learned(hardware, peak):
    arguments = [f"--max-num-seqs={hardware.batch_limit}", f"--sim-step={hardware.step_seconds}s"]
    with namespace() as ns:
        model = {"args": arguments, "replicas": {"min": 1, "max": 1}}
        ns.apply(resource("engine", sla={"window": "20s"}, model=model, routing=ns.routing))
        ns.until_ready("engine")
        ns.until_routed()
        load = LoadGenerator(os.environ["GATEWAY_URL"], "test", {"Host": ns.host})
        rise = requests(
            lambda at: peak * min(1, 0.2 + 0.8 * at / RISE_SECONDS),
            RISE_SECONDS + PEAK_SECONDS,
            SEED,
        )
        asyncio.run(load.send(rise))
        ns.patch("engine", {"sla": {"window": "21s"}})  # Has the latest figures written.
        capacity = ns.until("engine", lambda status: status.capacity).capacity
    assert capacity.source == "Learned", capacity
    return capacity.tokens_per_second / capacity.tokens_per_request


def main():
    sweeps = [swept(hardware) for hardware in ENGINES.values()]
    with ThreadPoolExecutor() as threads:
        rates = threads.map(learned, ENGINES.values(), [OVERLOAD * sweep for sweep in sweeps])
    for name, sweep, rate in zip(ENGINES, sweeps, rates, strict=True):
        print(f"{name}: sweep {sweep:.2f} req/s, learned {rate:.2f} ({rate / sweep - 1:+.0%})")


if __name__ == "__main__":
    main()
