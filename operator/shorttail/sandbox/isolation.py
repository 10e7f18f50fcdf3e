"""Runs a command as root of private user, process, mount and network namespaces.

The network has no route out. When the command or this process ends, however it ends, the kernel
kills everything in the process namespace, so nothing is left behind.
"""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from shorttail.sandbox import linux

STATE_VARIABLE = "SHORTTAIL_SANDBOX"
_RELAYED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PROBE = "from shorttail.sandbox import isolation, network; isolation.enter(['-c', {!r}])"


def obstacle() -> str | None:
    """Why the sandbox cannot run on this machine, and the way out."""
    if sys.platform != "linux":
        return "the sandbox needs Linux namespaces. Run it in a Linux virtual machine."
    probe = _PROBE.format("from shorttail.sandbox import network; network.Network().attach()")
    result = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    if result.returncode == 0:
        return None
    cause = result.stderr.strip().rpartition("\n")[2]
    if "ModuleNotFoundError" in cause:
        return f"the sandbox extra is not installed ({cause}). Run: make setup"
    return (
        f"this machine does not allow user namespaces with a network of their own ({cause})."
        " On Ubuntu, run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0."
        " In a container, run it privileged."
    )


def enter(python_arguments: Sequence[str]) -> NoReturn:
    """The calling process must have one thread."""
    state = Path(tempfile.mkdtemp(prefix="shorttail-"))
    try:
        private = linux.NEW_PIDS | linux.NEW_MOUNTS | linux.NEW_NETWORK
        # A real container runtime needs every user id, and a user namespace here has one.
        if os.environ.get("SHORTTAIL_REAL_ROOT"):
            linux.unshare(private)
        else:
            linux.become(0, private)
        linux.keep_mounts_private()
        if (init := os.fork()) == 0:
            _be_init(state, python_arguments)
        status = _wait_for(init)
    finally:
        state.rmdir()
    sys.exit(status)


def _be_init(state: Path, python_arguments: Sequence[str]) -> NoReturn:
    status = 1
    try:
        linux.signal_when_parent_dies(signal.SIGKILL)
        linux.unshare(linux.NEW_MOUNTS)
        linux.mount("proc", Path("/proc"))
        linux.mount("tmpfs", state)
        environment = {**os.environ, STATE_VARIABLE: str(state)}
        child = os.posix_spawn(sys.executable, [sys.executable, *python_arguments], environment)
        status = _wait_for(child)
    except OSError as error:
        print(error, file=sys.stderr)
    finally:
        os._exit(status)


def _wait_for(child: int) -> int:
    """Relays signals to the child, and reaps whatever is orphaned meanwhile."""
    for number in _RELAYED:
        signal.signal(number, lambda received, _: os.kill(child, received))
    while (ended := os.wait())[0] != child:
        pass
    for number in _RELAYED:
        signal.signal(number, signal.SIG_IGN)
    return shell_status(os.waitstatus_to_exitcode(ended[1]))


def shell_status(return_code: int) -> int:
    return 128 - return_code if return_code < 0 else return_code


if __name__ == "__main__":
    enter(sys.argv[1:])
