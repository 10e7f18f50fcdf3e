"""Becomes `vllm`, with the pod's own arguments. One small tokenizer stands for every model."""

import argparse
import os
import sys
from pathlib import Path

from shorttail.sandbox.vllm.plugins import STEP_VARIABLE, Signed

_OFFLINE = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "OMP_NUM_THREADS": "1",
}


def main() -> None:
    parser = argparse.ArgumentParser("vllm", allow_abbrev=False)
    parser.add_argument("verb")
    parser.add_argument("source")
    # These two are the simulated engine's. vLLM has a cold start of its own.
    parser.add_argument("--sim-cold-start")
    parser.add_argument("--sim-step", default="")
    ours, theirs = parser.parse_known_args()
    prefix = Path(sys.prefix)
    model = [str(prefix / "model"), f"--served-model-name={ours.source}"]
    theirs.append(f"--middleware={Signed.__module__}.{Signed.__name__}")
    environment = os.environ | _OFFLINE | {STEP_VARIABLE: ours.sim_step}
    os.execve(prefix / "bin/vllm", ["vllm", ours.verb, *model, *theirs], environment)


if __name__ == "__main__":
    main()
