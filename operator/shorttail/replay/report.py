"""A comparison as a table, JSON or CSV."""

import csv
import io
import json
import math
from collections.abc import Iterable, Sequence

from shorttail.api.durations import spell
from shorttail.api.times import stamp
from shorttail.forecast import DAY
from shorttail.pages.text import printed, table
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
            _hours(comparison.gpu_hours(entry)),
            f"{entry.starts_per_day:.0f}",
            _saving(comparison.saving(entry)),
        )
        for entry in comparison.entries
    ]


def _saving(share: float | None) -> str:
    if share is None:
        return ""
    return f"{share:.1%}" if share >= 0 else f"uses {-share:.1%} more"


def _hours(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{count:.1f}"


def conclusion(comparison: Comparison) -> str:
    ours, best_baseline = comparison.entries[0], comparison.best_baseline
    late = f"With Shorttail, {ours.late_share:.2%} of requests are late."
    if best_baseline is None:
        return f"{late} No setting of any other autoscaler does as well."
    hours = comparison.gpu_hours(best_baseline) - comparison.gpu_hours(ours)
    return (
        f"{late} It uses {_hours(abs(hours))} {'fewer' if hours >= 0 else 'more'} GPU-hours"
        f" ({abs(comparison.saving(best_baseline) or 0):.1%}) than the cheapest other autoscaler"
        f" that does as well: {best_baseline.label}."
    )


def simulated(fleet: Fleet, subject: str) -> str:
    return (
        f"Simulated on {subject}: {_long(fleet.scored_minutes)} scored, after"
        f" {_long(fleet.learning_minutes)} to learn from. A replica serves {fleet.capacity:g}"
        f" requests a second after a {spell(fleet.cold_start_seconds)} cold start."
    )


def _long(minutes: int) -> str:
    return f"{minutes / DAY:.3g} days" if minutes > DAY else spell(60 * minutes)


def method(comparison: Comparison) -> list[str]:
    return [
        simulated(comparison.fleet, comparison.fleet.trace.name),
        "Tuned is the cheapest setting, chosen with hindsight, that is no later than Shorttail. A"
        " saving is shown only against that, since any policy is cheaper if it may be later.",
        *caveats(comparison.fleet),
    ]


def caveats(fleet: Fleet) -> list[str]:
    notes, policy = list(fleet.trace.notes), fleet.policy
    if fleet.learning_minutes < DAY:
        notes.append("With under three days of traffic, the forecast cannot learn a daily pattern.")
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
    return printed(table(headings, cells), "", result, "", *notes)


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
            "shorttailSavesPercent": _percent(comparison.saving(entry)),
        }
        for entry in comparison.entries
    ]
    report = {"conclusion": conclusion(comparison), "method": method(comparison)}
    return json.dumps(report | {"policies": policies}, indent=2) + "\n"


def _percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 2)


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
