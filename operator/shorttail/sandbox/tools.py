"""The sandbox's programs, installed once from conda-forge into the user's cache."""

import asyncio
import fcntl
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import rattler

from shorttail.api.names import digest
from shorttail.sandbox import SandboxError

PACKAGES = (
    "coredns ==1.8.4",
    "etcd ==3.4.16",
    "kubernetes-client ==1.34.3",
    "kubernetes-helm ==3.19.0",
    "kubernetes-server ==1.34.3",
    "llama.cpp ==9222 cpu*",
    "pgvector ==0.8.1",
    "postgresql ==17.10",
    "prometheus ==2.34.0",
    "traefik ==3.7.1",
)


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shorttail"


def ensure(packages: Sequence[str] = PACKAGES) -> Path:
    """The directory that holds the programs."""
    prefix = cache() / f"tools-{digest(' '.join(packages))}"
    complete = prefix / ".complete"
    if not complete.exists():
        what = "the sandbox's programs (500 MB)" if packages == PACKAGES else ", ".join(packages)
        print(f"Downloading {what} to {prefix}", file=sys.stderr)
        try:
            cache().mkdir(parents=True, exist_ok=True)
            with (cache() / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                asyncio.run(_install(prefix, packages))
        except Exception as error:
            raise SandboxError(f"the download from conda-forge failed: {error}") from error
        complete.touch()
    return prefix / "bin"


async def _install(prefix: Path, packages: Sequence[str]) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
