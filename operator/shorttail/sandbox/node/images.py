"""The local programs that stand for known images. Any other image runs its `command` as given."""

import os
import shlex
import sys
from pathlib import Path

from shorttail.sandbox.vllm import install

ENTRY_POINTS = {
    "shorttail": ["shorttail"],
    "vllm-openai": ["vllm", "serve"],
    "llama.cpp": ["llama-server"],
    "pgvector": ["postgres-image"],
}
_MODULES = {
    "shorttail": "shorttail",
    "vllm": "shorttail.sandbox.engine",
    "postgres-image": "shorttail.sandbox.postgres",
}


def entry_point(image: str) -> list[str]:
    return ENTRY_POINTS.get(image.partition("@")[0].rpartition("/")[2].partition(":")[0], [])


def search_path(state: Path, programs: Path, vllm: Path | None) -> str:
    """A container's PATH: the stand-ins, this Python, the sandbox's programs, then the host's."""
    stand_ins = state / "images"
    stand_ins.mkdir()
    commands = {name: [sys.executable, "-m", module] for name, module in _MODULES.items()}
    if vllm:
        commands["vllm"] = install.command(vllm, stand_ins / "vllm-plugin")
    for name, command in commands.items():
        script = stand_ins / name
        script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        script.chmod(0o755)
    folders = (stand_ins, Path(sys.executable).parent, programs, os.environ["PATH"])
    return os.pathsep.join(map(str, folders))
