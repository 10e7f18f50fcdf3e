"""Builds the Dockerfile with buildah. Arguments, such as --build-arg=BASE=..., are passed on."""

import subprocess
import sys

from shorttail.sandbox import tools
from tests.support.cluster import ROOT

ARCHIVES = ROOT / "build"
IMAGE, PAUSE = "localhost/shorttail:test", "localhost/pause:test"
NODE = ["kubernetes-node ==1.34.3"]


def buildah(*arguments):
    command = ["buildah", "--storage-driver=vfs", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


if __name__ == "__main__":
    tools.ensure(NODE)
    print(buildah("bud", "--isolation=chroot", f"--tag={IMAGE}", *sys.argv[1:], str(ROOT)))
    # The sandbox can pull nothing, so the pod's pause container is made from the same image.
    container = buildah("from", IMAGE)
    buildah("config", '--entrypoint=["sleep", "infinity"]', "--cmd=", container)
    buildah("commit", "--rm", container, PAUSE)
    ARCHIVES.mkdir(exist_ok=True)
    for name, image in (("shorttail", IMAGE), ("pause", PAUSE)):
        (archive := ARCHIVES / f"{name}.tar").unlink(missing_ok=True)
        buildah("push", image, f"docker-archive:{archive}:{image}")
