"""Becomes a container's process: joins the pod's network, mounts its volumes, runs its command."""

import json
import os
import sys
from collections.abc import Collection
from pathlib import Path

from shorttail.sandbox import linux


def mirror(host: Path, copy: Path, new_paths: Collection[Path]) -> None:
    """Show the host's files at `copy`, in directories of our own on the way to each new path."""
    for entry in host.iterdir() if os.access(host, os.R_OK | os.X_OK) else ():
        twin = copy / entry.name
        if entry.is_symlink():
            twin.symlink_to(entry.readlink())
        elif any(entry in path.parents for path in new_paths):
            twin.mkdir()
            mirror(entry, twin, new_paths)
        elif entry.is_dir():
            twin.mkdir()
            linux.bind(entry, twin)
        elif entry.is_file():
            twin.touch()
            linux.bind(entry, twin)


def main() -> None:
    plan, *command = sys.argv[1:]
    settings = json.loads(Path(plan).read_text())
    linux.join_network(settings["network"])
    os.close(settings["network"])
    linux.unshare(linux.NEW_MOUNTS)

    root = Path(settings["root"])
    mounts = {Path(os.path.realpath(at)): Path(source) for at, source in settings["mounts"].items()}
    linux.mount("tmpfs", root)
    mirror(Path("/"), root, [at for at in mounts if not os.path.exists(at)])  # noqa: PTH110
    for at, source in sorted(mounts.items()):
        target = root / at.relative_to("/")
        if not target.exists():
            (target if source.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
            target.touch()
        linux.bind(source, target)
    linux.change_root(root)
    os.chdir(settings["directory"])
    if settings["user"]:
        linux.become(settings["user"])
    try:
        os.execvpe(command[0], command, settings["environment"])
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    main()
