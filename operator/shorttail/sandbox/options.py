"""What `shorttail sandbox run` was asked for, as it is handed into the namespaces."""

from pathlib import Path

from pydantic import BaseModel

CONTROL_URL = "http://127.0.0.1:10260"


class Options(BaseModel):
    programs: Path
    command: list[str]
    install: bool = True
    values: list[str] = []
    vllm: Path | None = None
    """Real vLLM's environment. Without it, vLLM's image runs the simulated engine."""
    upstream_crds: Path | None = None
