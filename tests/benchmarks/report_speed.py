"""How long `shorttail report` takes over 31 days of 100 resources, on the real Prometheus.

shorttail sandbox run --no-install -- python -m tests.benchmarks.report_speed [SCRAPE] [PAGE]

The operator's pod changes every week, and each resource has one incident. SCRAPE is in seconds,
and PAGE is a file to keep one namespace's HTML in.
"""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.scale import until_compacted
from tests.support import history, reported
from tests.support.cluster import run
from tests.support.history import DAY

RESOURCES, DAYS, OUTAGE_SECONDS = 100, 31, 1800


def past(end, scrape):
    for start in range(end - DAYS * DAY, end, DAY // 4):
        times, pod = np.arange(start, start + DAY // 4, scrape), f"week-{start // DAY // 7}"
        yield [
            each
            for n in range(RESOURCES)
            for at in [end - DAY - n * DAY // 4]
            for each in reported.series(
                f"team-{n // 5}", f"model-{n}", times, outage=(at, at + OUTAGE_SECONDS), pod=pod
            )
        ]


def main():
    scrape, end = int(sys.argv[1]) if sys.argv[1:] else 15, round(time.time())
    history.replace_with(past(end, scrape))
    until_compacted(end)
    began = time.monotonic()
    report = json.loads(run("shorttail", "report", "--since=31d", "--format=json").stdout)
    took, peak = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"{len(report['resources'])} resources in {took:.0f} s, and {peak / 1024:.0f} MiB")
    print(f"{report['gpuHours']:,.0f} GPU-hours of {RESOURCES * DAYS * 24 * 4:,}")
    print(f"{len(report['incidents'])} incidents of {RESOURCES}")
    for page in sys.argv[2:]:
        options = ("--since=31d", "-n", "team-3", "--price=2.5", "--format=html")
        Path(page).write_text(run("shorttail", "report", *options).stdout)


if __name__ == "__main__":
    main()
