"""How long `shorttail replay` takes on 28 generated days, with every baseline and its tuning."""

import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

MINUTES = 28 * 1440


def main():
    minutes = np.arange(MINUTES)
    counts = np.random.default_rng(0).poisson(1300 + 1000 * np.sin(2 * np.pi * minutes / 1440))
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as trace:
        rows = np.column_stack([1_748_822_400 + 60 * minutes, counts])
        np.savetxt(trace.name, rows, "%d", ",", header="timestamp,requests", comments="")
        command = (sys.executable, "-m", "shorttail", "replay", trace.name, "--capacity=2")
        for _ in range(3):
            began = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            print(f"{MINUTES} minutes in {time.perf_counter() - began:.1f} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MiB")


if __name__ == "__main__":
    main()
