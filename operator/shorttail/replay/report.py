"""A comparison as a table, JSON or CSV."""

import csv
import io
import json
import math
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table

from shorttail.api.durations import spell
from shorttail.api.times import stamp
from shorttail.forecast import DAY
from shorttail.replay.comparison import Comparison
from shorttail.replay.fleet import Fleet
from shorttail.tables import plain

HEADINGS = ("Policy", "Setting", "Late", "Replicas", "GPU-hours", "Starts/day", "Shorttail saves")


def rows(comparison: Comparison) -> list[tuple[str, ...]]:
    return [
        (
            entry.label,
            entry.setting,
            f"{entry.late_share:.2%}",
            f"{entry.mean_replicas:.2f}",
            f"{comparison.gpu_hours(entry):,.0f}",
            f"{entry.starts_per_day:.0f}",
            f"{comparison.saving(entry):.1%}" if position else "",
        )
        for position, entry in enumerate(comparison.entries)
    ]


def conclusion(comparison: Comparison) -> str:
    ours, best_baseline = comparison.entries[0], comparison.best_baseline
    late = f"With Shorttail, {ours.late_share:.2%} of requests meet a full pool."
    if best_baseline is None:
        return f"{late} No setting of any other autoscaler does as well."
    hours = comparison.gpu_hours(best_baseline) - comparison.gpu_hours(ours)
    return (
        f"{late} It uses {abs(hours):,.0f} {'fewer' if hours >= 0 else 'more'} GPU-hours"
        f" ({abs(comparison.saving(best_baseline)):.1%}) than the cheapest other autoscaler"
        f" that does as well: {best_baseline.label}."
    )


def simulated(fleet: Fleet, subject: str) -> str:
    return (
        f"Simulated on {subject}: {fleet.scored_minutes / DAY:.3g} days scored, after"
        f" {fleet.learning_minutes / DAY:.3g} to learn from. A replica serves {fleet.capacity:g}"
        f" requests a second after a {spell(fleet.cold_start_seconds)} cold start."
    )


def method(comparison: Comparison) -> list[str]:
    return [
        simulated(comparison.fleet, comparison.fleet.trace.name),
        "Tuned is the cheapest setting, chosen with hindsight, that is no later than Shorttail.",
        *caveats(comparison.fleet),
    ]


def caveats(fleet: Fleet) -> list[str]:
    notes, policy = [], fleet.policy
    if fleet.trace.bucket_seconds >= 90:
        notes.append(
            f"The trace has a figure every {spell(fleet.trace.bucket_seconds)}. The lines drawn"
            " between them hide bursts, which flatters every policy, and a forecast most."
        )
    needed = math.ceil(max(r for r in fleet.trace.rates.tolist() if r >= 0) / fleet.capacity)
    if needed > policy.max_replicas:
        notes.append(f"The peak needs {needed} replicas, and the maximum is {policy.max_replicas}.")
    return notes


def as_table(comparison: Comparison) -> str:
    return draw(HEADINGS, rows(comparison), conclusion(comparison), method(comparison))


def draw(
    headings: Sequence[str], cells: Iterable[Sequence[str]], result: str, notes: list[str]
) -> str:
    table = Table(box=None, pad_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(heading, justify="right" if position > 1 else "left")
    for row in cells:
        table.add_row(*row)
    text = io.StringIO()
    console = Console(file=text, width=110, markup=False, highlight=False, emoji=False)
    for part in (table, "", result, "", *notes):
        console.print(part)
    return text.getvalue()


def as_json(comparison: Comparison) -> str:
    policies = [
        {
            "policy": entry.policy,
            "tuned": entry.tuned,
            "setting": entry.setting,
            "latePercent": round(100 * entry.late_share, 4),
            "meanReplicas": round(entry.mean_replicas, 4),
            "gpuHours": round(comparison.gpu_hours(entry), 1),
            "startsPerDay": round(entry.starts_per_day, 1),
            "shorttailSavesPercent": round(100 * comparison.saving(entry), 2),
        }
        for entry in comparison.entries
    ]
    report = {"conclusion": conclusion(comparison), "method": method(comparison)}
    return json.dumps(report | {"policies": policies}, indent=2) + "\n"


def as_csv(comparison: Comparison) -> str:
    """A row a minute. `replicas` and `ready` are Shorttail's; the rest are the baselines'."""
    fleet, (ours, *others) = comparison.fleet, comparison.entries
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    baselines = (plain(entry.policy) + "_tuned" * entry.tuned for entry in others)
    writer.writerow(["timestamp", "requests_per_second", "replicas", "ready", *baselines])
    columns = (ours.orders, fleet.ready(ours.orders), *(entry.orders for entry in others))
    writer.writerows(
        zip(
            (stamp(60 * minute) for minute in fleet.trace.minutes.tolist()),
            ("" if math.isnan(rate) else f"{rate:.6g}" for rate in fleet.trace.rates.tolist()),
            *(column.tolist() for column in columns),
            strict=True,
        )
    )
    return text.getvalue()
