"""Percentiles with 95% confidence intervals, and each endpoint against the first.

Whole requests are resampled, the same ones for every endpoint: repeats of one are not independent.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shorttail.compare.running import Trial

MEASURES = ("first_token", "first_record", "total", "tokens_per_second")
PERCENTILES = (50, 95)
RESAMPLES = 1000

Report = dict[str, Any]
Floats = NDArray[np.float64]
Counts = NDArray[np.int64]


def summarise(trials: Sequence[Trial], endpoints: Sequence[str], seed: int) -> Report:
    percentiles = _percentiles(trials, endpoints, seed)
    report, baseline = {}, {}
    for name in endpoints:
        own = [trial for trial in trials if trial.endpoint == name]
        good = [trial for trial in own if not trial.error]
        checked = [trial.correct for trial in good if trial.correct is not None]
        figures = {}
        for measure in MEASURES:
            for percentile, values in percentiles.get((name, measure), {}).items():
                key = f"{measure}_p{percentile}"
                figures[key] = _interval(values)
                if name == endpoints[0]:
                    baseline[key] = values
                elif key in baseline:
                    figures[key]["ratio"] = _interval(values / baseline[key])
        report[name] = {
            "requests": len(own),
            "errors": dict(Counter(trial.error for trial in own if trial.error)),
            "checked": len(checked),
            "correct": sum(checked),
            "figures": figures,
            "mean_tokens": {
                kind: float(np.mean(counts))
                for kind in ("input", "output", "cached")
                if (counts := [trial.usage[kind] for trial in good if kind in trial.usage])
            },
            "service_tiers": dict(Counter(t.service_tier for t in good if t.service_tier)),
        }
    return report


def failures(report: Report, max_ratio: float | None, min_correct_percent: float) -> list[str]:
    found = []
    for name, result in report.items():
        if errors := sum(result["errors"].values()):
            found.append(f"{name}: {errors} failed, such as: {next(iter(result['errors']))}")
        if 100 * result["correct"] < min_correct_percent * result["checked"]:
            found.append(
                f"{name}: {result['correct']} of {result['checked']} answers are as expected"
            )
        for measure in MEASURES[:3] if max_ratio else ():
            ratio = result["figures"].get(f"{measure}_p95", {}).get("ratio")
            if ratio and ratio["low"] > max_ratio:
                what = measure.replace("_", " ")
                found.append(f"{name}: p95 {what} is at least {ratio['low']:.2f} times the first's")
    return found


def _percentiles(
    trials: Sequence[Trial], endpoints: Sequence[str], seed: int
) -> dict[tuple[str, str], dict[int, Floats]]:
    """By endpoint and measure, each percentile in every resample."""
    series = {
        (name, measure): ranked
        for name in endpoints
        for measure in MEASURES
        if len((ranked := _ranked(trials, name, measure))[0])
    }
    found = {key: {p: np.full(1 + RESAMPLES, np.nan) for p in PERCENTILES} for key in series}
    resamples = _resamples(1 + max(trial.case for trial in trials), seed) if series else ()
    for row, counts in enumerate(resamples):
        for key, (values, cases) in series.items():
            within = counts[cases].cumsum()
            for percentile in PERCENTILES if within[-1] else ():
                rank = math.ceil(within[-1] * percentile / 100)
                found[key][percentile][row] = values[within.searchsorted(rank)]
    return found


def _ranked(trials: Sequence[Trial], endpoint: str, measure: str) -> tuple[Floats, Counts]:
    """An endpoint's figures from the lowest up, and the request that each is for."""
    good = (trial for trial in trials if trial.endpoint == endpoint and not trial.error)
    measured = [trial for trial in good if getattr(trial, measure) is not None]
    values = np.array([getattr(trial, measure) for trial in measured])
    order = values.argsort()
    return values[order], np.array([trial.case for trial in measured])[order]


def _resamples(cases: int, seed: int) -> Iterator[Counts]:
    """How often each request is drawn. One at a time, as all together would take 8 KB a request."""
    chance, odds = np.random.default_rng(seed), np.full(cases, 1 / cases)
    # The first is the sample as it was.
    yield np.ones(cases, np.int64)
    for _ in range(RESAMPLES):
        yield chance.multinomial(cases, odds)


def _interval(values: Floats) -> Report:
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return {"value": float(values[0]), "low": float(low), "high": float(high)}
