"""The race against the HPA: its fleets, its requests and its report, whether live or simulated."""

import csv
import itertools
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from shorttail.sandbox.engine.batching import Hardware
from shorttail.sandbox.load import Request
from shorttail.sim.clients import Loss, Tally
from tests.benchmarks.learned_capacity import TARGET_SECONDS, swept
from tests.support.cluster import in_region, workload
from tests.support.specs import FALLBACK, existing

RATE, LEAST, MOST, REGIONS = 4, 2, 10, ("east", "west")
PHASES = {"warm-up": 30, "slow region": 420, "recovery": 70, "calm": 200, "3x burst": 120}
END = sum(PHASES.values())
COSTED = {"slow region": ("slow region", "recovery"), "3x burst": ("calm", "3x burst")}
"""The phases whose GPU-seconds are compared, for each kind of trouble."""
IN_FLIGHT = (8, 16, 24, 32, 40)
"""The HPA's targets, in requests for each pod. They reach from dearer than Shorttail to cheaper."""
LIVE_IN_FLIGHT, QUEUED_IN_FLIGHT = (16, 24, 32, 40), (12, 24)
FLOOR, FLOOR_IN_FLIGHT = 4, (8, 12, 16, 20, 24)
"""Enough replicas for the burst, as a team that expected it would keep, and the targets to go with
them."""
DOWN_SECONDS = 50
"""Kubernetes's own five minutes."""
TURN_SECONDS = 50
"""Fleets take their bursts in turn. All at once they would fill the host, and all be late."""
PRIMARY, SMALL = Hardware(14, 0.012), Hardware(32, 0.006)
COLD_START_SECONDS, DELAY_SECONDS = 50, 1.5


@dataclass(frozen=True)
class Fleet:
    least: int
    in_flight: int | None = None
    """The HPA's target. None for Shorttail."""
    fallback: bool = False
    queue: bool = False

    def __str__(self):
        name = f"HPA at {self.in_flight} in flight" if self.in_flight else "Shorttail"
        parts = {
            "the queue": self.queue,
            "a fallback": self.fallback,
            "a floor": self.least == FLOOR,
        }
        return " with ".join(filter(None, [name, " and ".join(p for p in parts if parts[p])]))


@dataclass
class Outcome:
    """Of one fleet, by phase."""

    tallies: dict = field(default_factory=lambda: defaultdict(Tally))
    gpu_seconds: Counter = field(default_factory=Counter)
    warm: int = 0
    """The replicas that were ready as its burst began."""

    def late(self, phase):
        return self.tallies[phase].late(TARGET_SECONDS)


def fleets(live):
    """Each with the seconds that it waits for its turn. Two cores can run only a few live."""
    found = [
        Fleet(LEAST, queue=True),
        Fleet(LEAST, fallback=True, queue=True),
        Fleet(FLOOR, queue=True),
    ]
    if live:
        found += [Fleet(LEAST, n) for n in LIVE_IN_FLIGHT] + [Fleet(FLOOR, max(FLOOR_IN_FLIGHT))]
        return {fleet: turn * TURN_SECONDS for turn, fleet in enumerate(found)}
    found += [Fleet(LEAST), Fleet(LEAST, fallback=True), Fleet(FLOOR)]
    for least, targets in ((LEAST, IN_FLIGHT), (FLOOR, FLOOR_IN_FLIGHT)):
        found += [Fleet(least, n) for n in targets] + [
            Fleet(least, n, queue=True) for n in QUEUED_IN_FLIGHT
        ]
    return dict.fromkeys(found, 0)


def from_trace(path, seed):
    """The requests, and the capacities of the two kinds of engine for requests like them."""
    with path.open(newline="") as trace:
        columns = ("offset_seconds", "input_tokens", "output_tokens")
        rows = [[float(row[column]) for column in columns] for row in csv.DictReader(trace)]
    # Answers are much longer in some parts of the trace, which would decide a phase by itself.
    sizes = random.Random(seed).sample([row[1:] for row in rows], len(rows))
    rows = [[row[0], *size] for row, size in zip(rows, sizes, strict=True)]
    # One rush during a cold start can decide a run, so each seed begins elsewhere in the trace.
    rows = rows[seed * 1000 % (len(rows) // 2) :]
    capacities = [
        round(swept(hardware, lambda rate: paced(rows, lambda _: rate, 5000 / rate)), 2)
        for hardware in (PRIMARY, SMALL)
    ]
    rates = paced(rows, lambda at: RATE * (3 if phase_at(at) == "3x burst" else 1), END)
    return list(rates), capacities


def shorttail_spec(fleet, capacities, routing):
    """Every fleet starts with four replicas. One without a floor is then allowed to fall to two."""
    primary, small = (
        {"args": arguments(hardware), "capacity": {"requestsPerSecond": capacity}, "gpus": 0}
        for hardware, capacity in zip((PRIMARY, SMALL), capacities, strict=True)
    )
    spec = {"model": primary | {"replicas": {"min": FLOOR, "max": MOST}}, "sla": {"window": "20s"}}
    if fleet.fallback:
        spec["fallback"] = FALLBACK | small | {"maxTrafficPercent": 50, "replicas": {"max": 2}}
    if fleet.queue:
        spec["frontDoor"] = {"queue": {}}
    return spec | {"regions": [{"name": name} for name in REGIONS], "routing": routing}


def hpa_workload(region):
    """A Deployment and its Service."""
    engine = {"image": "vllm/vllm-openai", "args": ["test", *arguments(PRIMARY)]}
    engine["lifecycle"] = {"preStop": {"sleep": {"seconds": 5}}}
    deployment, service = in_region(region, workload(region, engine))
    deployment["spec"]["replicas"] = 2
    return deployment, service


def doors_for_hpa():
    """A resource that only runs the front doors, as it leaves an HPA's replicas alone."""
    pools = [
        {"deployment": name, "service": name, "port": 8000, "region": name} for name in REGIONS
    ]
    regions = [{"name": name} for name in REGIONS]
    return {"model": existing(*pools), "regions": regions, "frontDoor": {"queue": {}}}


def arguments(hardware):
    return [
        f"--max-num-seqs={hardware.batch_limit}",
        f"--sim-step={hardware.step_seconds}s",
        f"--sim-cold-start={COLD_START_SECONDS}s",
        "--stream-interval=50",
        "--shutdown-timeout=30",
    ]


def paced(rows, rate_at, seconds):
    """The trace's gaps are stretched to the rate, in runs of 500 so that its own drift is not."""
    offset = 0.0
    for start in itertools.cycle(range(0, len(rows) - 500, 500)):
        part = rows[start : start + 501]
        mean_gap = (part[-1][0] - part[0][0]) / 500
        for (at, read, made), (following, _, _) in itertools.pairwise(part):
            if (offset := offset + (following - at) / mean_gap / rate_at(offset)) >= seconds:
                return
            yield Request(offset, int(read), int(made))


def phase_at(offset, wait=0):
    """None while a fleet waits for its turn, and after the end."""
    if offset >= start_of("calm") and (offset := offset - wait) < start_of("calm"):
        return None
    ends = zip(PHASES, itertools.accumulate(PHASES.values()), strict=True)
    return next((name for name, end in ends if offset < end), None)


def start_of(phase):
    return sum(PHASES[name] for name in itertools.takewhile(phase.__ne__, PHASES))


def with_wait(requests, wait):
    """The first requests are sent again while the fleet waits, and not counted."""
    calm = start_of("calm")
    return [
        *(r for r in requests if r.offset < calm),
        *(replace(r, offset=r.offset + calm) for r in requests if r.offset < wait),
        *(replace(r, offset=r.offset + wait) for r in requests if r.offset >= calm),
    ]


def report(outcomes):
    print("Replicas that were ready as the burst began:")
    print(" ", {str(fleet): outcome.warm for fleet, outcome in outcomes.items()})
    for kind, phases in COSTED.items():
        print(f"{kind}, {next(iter(outcomes.values())).tallies[kind].sent} requests:")
        late = {fleet: outcome.late(kind) for fleet, outcome in outcomes.items()}
        spent = {f: round(sum(o.gpu_seconds[p] for p in phases)) for f, o in outcomes.items()}
        for fleet, outcome in outcomes.items():
            tally = outcome.tallies[kind]
            around = sum(outcome.late(phase) for phase in phases if phase != kind)
            small = sum(n for name, n in tally.sent_to.items() if "fallback" in name) / tally.sent
            print(
                f"  {fleet}: {late[fleet]} late (and {around} around it), "
                f"{spent[fleet]} GPU-seconds, p99 {tally.first_token_percentile(99):.2f} s,"
                f" longest {tally.first_token_percentile(100):.2f} s,"
                f" {tally.lost[Loss.REFUSED]} refused, {tally.lost[Loss.CUT]} cut,"
                f" {tally.lost[Loss.FAILED]} failed, {small:.1%} from the fallback"
            )
        hpas = [fleet for fleet in outcomes if fleet.in_flight and not fleet.queue]
        for ours in (fleet for fleet in outcomes if not fleet.in_flight):
            alike = [fleet for fleet in hpas if fleet.least == ours.least]
            print(f"  {ours}, at the same minimum: {_compared(ours, alike, late, spent)}")
            print(f"  {ours}, at any minimum: {_compared(ours, hpas, late, spent)}")


def _compared(ours, hpas, late, spent):
    affordable = [name for name in hpas if spent[name] <= spent[ours]]
    best = min(affordable, key=late.get) if affordable else min(hpas, key=spent.get)
    dearer = "" if affordable else ", the cheapest, which cost more"
    return f"{late[ours] / max(1, late[best]):.2f} of {best}{dearer}"
