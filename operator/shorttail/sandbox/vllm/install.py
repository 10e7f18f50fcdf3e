"""Installs vLLM once, from PyPI, into an environment of its own in the user's cache."""

import fcntl
import json
import shutil
import subprocess
import sys
from pathlib import Path

import shorttail
from shorttail.api.names import digest
from shorttail.sandbox import SandboxError, tools

PACKAGES = ("vllm==0.33.0", "xgrammar==0.2.8")
"""Installed without their dependencies. The timer uses an internal interface, hence the pin."""
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"

_REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_LONGEST_CONTEXT_TOKENS = 32768
_DOWNLOAD = """
import sys, huggingface_hub
for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
    huggingface_hub.hf_hub_download(sys.argv[1], name, local_dir=sys.argv[2])
"""
_ENTRY_POINTS = f"""
[vllm.platform_plugins]
timer = {__package__}.plugins:platform
[vllm.general_plugins]
faults = {__package__}.plugins:inject_faults
"""


def ensure() -> Path:
    """The environment's directory."""
    wanted = f"{PACKAGES} {_REQUIREMENTS.read_text()} {sys.version_info[:2]}"
    prefix = tools.cache() / f"vllm-{digest(wanted)}"
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            print(f"Installing vLLM (2 GB or more) in {prefix}", file=sys.stderr)
            _install(prefix)
            (prefix / ".complete").touch()
    return prefix


def command(prefix: Path, directory: Path) -> list[str]:
    """What stands for `vllm`. `directory` is given the plugin, which is this very checkout."""
    registration = directory / "shorttail_timer-0.dist-info"
    registration.mkdir(parents=True)
    (registration / "METADATA").write_text("Name: shorttail-timer\nVersion: 0\n")
    (registration / "entry_points.txt").write_text(_ENTRY_POINTS)
    # A link to this one package, so that vLLM sees none of Shorttail's dependencies.
    (directory / "shorttail").symlink_to(Path(shorttail.__file__).parent)
    env = shutil.which("env") or "env"
    return [env, f"PYTHONPATH={directory}", f"{prefix}/bin/python", "-m", f"{__package__}.launch"]


def _install(prefix: Path) -> None:
    python, model = str(prefix / "bin/python"), prefix / "model"
    pip = (python, "-m", "pip", "install", "--quiet")
    for step in (
        (sys.executable, "-m", "venv", str(prefix)),
        (*pip, "--requirement", str(_REQUIREMENTS)),
        (*pip, "--no-deps", *PACKAGES),
        (python, "-c", _DOWNLOAD, TOKENIZER, str(model)),
    ):
        result = subprocess.run(step, capture_output=True, text=True)
        if result.returncode:
            raise SandboxError(f"vLLM could not be installed: {result.stderr[-2000:]}")
    # Nothing is inferred, so the shape is free. This one divides across GPUs, takes long prompts,
    # and has the single label that a reranker needs.
    shape = {"num_attention_heads": 8, "num_key_value_heads": 4, "hidden_size": 512}
    shape |= {"max_position_embeddings": _LONGEST_CONTEXT_TOKENS, "num_labels": 1}
    config = model / "config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | shape))
