"""Namespace and mount calls. Python has `os.unshare` only from 3.12, and `mount` not at all."""

import ctypes
import os
from pathlib import Path

NEW_MOUNTS, NEW_USERS, NEW_PIDS, NEW_NETWORK = 0x20000, 0x10000000, 0x20000000, 0x40000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_DETACH = 2
_SET_PARENT_DEATH_SIGNAL = 1


def _call(name: str, *arguments: int | bytes | None) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def unshare(namespaces: int) -> None:
    _call("unshare", namespaces)


def join_network(descriptor: int) -> None:
    _call("setns", descriptor, NEW_NETWORK)


def become(user: int, also_unshare: int = 0) -> None:
    """Enter a user namespace in which the current user appears as `user`."""
    real_user, real_group = os.geteuid(), os.getegid()
    unshare(NEW_USERS | also_unshare)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {real_user} 1")
    Path("/proc/self/gid_map").write_text(f"{user} {real_group} 1")


def keep_mounts_private() -> None:
    _call("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)


def mount(filesystem: str, target: Path) -> None:
    _call("mount", filesystem.encode(), bytes(target), filesystem.encode(), 0, None)


def bind(source: Path, target: Path) -> None:
    _call("mount", bytes(source), bytes(target), None, _BIND | _RECURSIVE, None)


def change_root(root: Path) -> None:
    os.chdir(root)
    _call("pivot_root", b".", b".")
    _call("umount2", b".", _DETACH)


def signal_when_parent_dies(number: int) -> None:
    _call("prctl", _SET_PARENT_DEATH_SIGNAL, number, 0, 0, 0)
