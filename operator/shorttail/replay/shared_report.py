"""Several models on shared GPUs, as a table, JSON or CSV."""

import csv
import io
import json

from shorttail.api.times import stamp
from shorttail.replay.report import caveats, draw, simulated
from shorttail.replay.shared_gpus import SharedGpus

_HEADINGS = ("Model", "Priority", "Late", "Replicas", "Starts/day")


def _figures(shared: SharedGpus, gpus: int) -> list[tuple[str, int, float, float, float]]:
    return [
        (
            member.name,
            member.priority,
            round(100 * float(member.fleet.late_share(orders)), 4),
            round(float(member.fleet.mean_replicas(orders)), 4),
            round(member.fleet.starts_per_day(orders), 1),
        )
        for member, orders in zip(shared.members, shared.run(gpus), strict=True)
    ]


def _conclusion(shared: SharedGpus, gpus: int, fewest: int | None) -> str:
    aim = f"every model's shortfall of {100 * (shared.members[0].fleet.policy.shortfall or 0):g}%"
    if fewest is not None:
        return f"The fewest GPUs that hold {aim}: {fewest}."
    advice = "" if shared.warm_spare else " Try --spare Warm."
    return f"Even {max(gpus, shared.ample_gpus)} GPUs do not hold {aim}.{advice}"


def _method(shared: SharedGpus, gpus: int) -> list[str]:
    notes = (
        f"{member.name}: {note}" for member in shared.members for note in caveats(member.fleet)
    )
    return [simulated(shared.members[0].fleet, f"{gpus} GPUs"), *notes]


def as_table(shared: SharedGpus, gpus: int) -> str:
    rows = [
        (name, str(priority), f"{late:.2f}%", f"{replicas:.2f}", f"{starts:.0f}")
        for name, priority, late, replicas, starts in _figures(shared, gpus)
    ]
    conclusion = _conclusion(shared, gpus, shared.fewest_gpus(gpus))
    return draw(_HEADINGS, rows, conclusion, _method(shared, gpus))


def as_json(shared: SharedGpus, gpus: int) -> str:
    keys = ("model", "priority", "latePercent", "meanReplicas", "startsPerDay")
    fewest = shared.fewest_gpus(gpus)
    report = {
        "conclusion": _conclusion(shared, gpus, fewest),
        "method": _method(shared, gpus),
        "fewestGPUs": fewest,
        "models": [dict(zip(keys, row, strict=True)) for row in _figures(shared, gpus)],
    }
    return json.dumps(report, indent=2) + "\n"


def as_csv(shared: SharedGpus, gpus: int) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["timestamp", *(f"replicas_{member.name}" for member in shared.members)])
    times = (stamp(60 * minute) for minute in shared.members[0].fleet.trace.minutes.tolist())
    writer.writerows(zip(times, *shared.run(gpus).tolist(), strict=True))
    return text.getvalue()
