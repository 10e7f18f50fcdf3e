"""Percentiles with 95% confidence intervals, and each endpoint against the first.

Whole requests are resampled, the same ones for every endpoint: repeats of one are not independent.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shorttail.compare.running import Trial

MEASURES = ("first_token", "first_record", "total", "tokens_per_second")
PERCENTILES = (50, 95)
RESAMPLES = 1000

Report = dict[str, Any]
Floats = NDArray[np.float64]


def summarise(trials: Sequence[Trial], endpoints: Sequence[str], seed: int) -> Report:
    cases = 1 + max(trial.case for trial in trials)
    draws = np.random.default_rng(seed).multinomial(cases, np.full(cases, 1 / cases), RESAMPLES)
    # The first row is the sample as it was.
    weights = np.vstack([np.ones(cases), draws])
    report, baseline = {}, {}
    for name in endpoints:
        own = [trial for trial in trials if trial.endpoint == name]
        good = [trial for trial in own if not trial.error]
        checked = [trial.correct for trial in good if trial.correct is not None]
        figures = {}
        for measure in MEASURES:
            for percentile, values in _percentiles(good, measure, weights).items():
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
            "service_tiers": dict(Counter(str(t.service_tier) for t in good if t.service_tier)),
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


def _percentiles(trials: Sequence[Trial], measure: str, weights: Floats) -> dict[int, Floats]:
    ranked = sorted((v, t.case) for t in trials if (v := getattr(t, measure)) is not None)
    if not ranked:
        return {}
    values, cases = (np.array(column) for column in zip(*ranked, strict=True))
    found = {percentile: np.full(len(weights), np.nan) for percentile in PERCENTILES}
    for row, counts in enumerate(weights):
        within = counts[cases].cumsum()
        for percentile in PERCENTILES if within[-1] else ():
            found[percentile][row] = values[within.searchsorted(within[-1] * percentile / 100)]
    return found


def _interval(values: Floats) -> Report:
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return {"value": float(values[0]), "low": float(low), "high": float(high)}
