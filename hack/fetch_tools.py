"""Fetches what the tests need beyond the sandbox, into the directory given."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from shorttail.sandbox import tools


def promtool(target: Path) -> None:
    """conda-forge's Prometheus has none, so it is unpacked from Debian's, with no install."""
    if found := shutil.which("promtool"):
        target.symlink_to(found)
    elif shutil.which("apt-get"):
        with tempfile.TemporaryDirectory() as scratch:
            (Path(scratch) / "lists/partial").mkdir(parents=True)
            apt = [
                "apt-get",
                "-qq",
                f"-oDir::State::Lists={scratch}/lists",
                f"-oDir::Cache={scratch}",
            ]
            apt += ["-oAPT::Sandbox::User=root"]
            subprocess.run([*apt, "update"], check=True)
            # Newer releases of Debian and Ubuntu have it in a package of its own.
            for package in ("promtool", "prometheus"):
                if not subprocess.run(
                    [*apt, "download", package], cwd=scratch, capture_output=True
                ).returncode:
                    break
            subprocess.run(["dpkg", "-x", *Path(scratch).glob("*.deb"), scratch], check=True)
            shutil.copy(Path(scratch) / "usr/bin/promtool", target)


if __name__ == "__main__" and sys.platform == "linux":
    directory = Path(sys.argv[1])
    for name, package, program in (
        ("helm4", "kubernetes-helm ==4.2.0", "helm"),
        ("valkey-server", "valkey-server ==9.1.0", "valkey-server"),
    ):
        (directory / name).unlink(missing_ok=True)
        (directory / name).symlink_to(tools.ensure([package]) / program)
    if not (directory / "promtool").exists():
        promtool(directory / "promtool")
