"""Inside the namespaces: boots the cluster, installs the chart and runs the user's command."""

import asyncio
import contextlib
import logging
import os
import signal
import ssl
import sys
import time
from pathlib import Path

from aiohttp import web
from yarl import URL

from shorttail.kube.client import connect
from shorttail.sandbox import SandboxError, addons, controlplane, isolation
from shorttail.sandbox.controlplane import Files
from shorttail.sandbox.network import Network
from shorttail.sandbox.node import kubelet
from shorttail.sandbox.node.kubelet import Kubelet
from shorttail.sandbox.options import CONTROL_URL, Options
from shorttail.sandbox.programs import Programs

OPERATOR_NAMESPACE = "shorttail-system"
_SETTINGS_FOR_OTHER_CLUSTERS = ("HELM_", "KUBE")


def chart() -> Path:
    """A wheel carries a copy of the chart. An editable install uses the checkout's."""
    packaged = Path(__file__).with_name("chart")
    return packaged if packaged.exists() else Path(__file__).parents[3] / "charts" / "shorttail"


class Supervisor:
    def __init__(self, options: Options, state: Path) -> None:
        self._options, self._files = options, Files(state)
        tools = state / "bin"
        tools.mkdir()
        for name in ("kubectl", "helm"):
            (tools / name).symlink_to(options.programs / name)
        path = [str(tools), str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_SETTINGS_FOR_OTHER_CLUSTERS) and not _is_proxy(name)
        } | {
            "PATH": os.pathsep.join(path),
            "KUBECONFIG": str(self._files.kubeconfig),
            "KUBECACHEDIR": str(state / "kubectl-cache"),
            "PROMETHEUS_URL": addons.PROMETHEUS_URL,
            "GATEWAY_URL": addons.GATEWAY_URL,
        }
        os.environ.clear()
        os.environ.update(self._environment)
        self._programs = Programs(
            state / "logs", self._environment | {"PATH": str(options.programs)}
        )
        self._command: asyncio.subprocess.Process | None = None

    async def run(self) -> int:
        signalled: asyncio.Queue[int] = asyncio.Queue()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, signalled.put_nowait, number)
        work, interruption = asyncio.create_task(self._work()), asyncio.create_task(signalled.get())
        await asyncio.wait([work, interruption], return_when=asyncio.FIRST_COMPLETED)
        if work.done():
            return work.result()
        if self._command:
            # Ctrl-C has reached the command already. A signal sent to us alone has not.
            await asyncio.wait([work], timeout=0.5)
            with contextlib.suppress(ProcessLookupError):
                self._command.send_signal(interruption.result())
            await asyncio.wait([work], timeout=5)
        return 128 + interruption.result()

    async def _work(self) -> int:
        started, options, programs = time.monotonic(), self._options, self._programs
        _say("Starting etcd, the API server, Prometheus and Traefik")
        network = await asyncio.to_thread(Network)
        await controlplane.start(programs, self._files)
        async with connect(kubeconfig=str(self._files.kubeconfig)) as client:
            nodes = Kubelet(client, network, self._files.state, options.programs)
            await nodes.start()
            await self._serve(nodes)
            await asyncio.gather(
                addons.start_prometheus(programs, self._files),
                addons.start_gateway(programs, options.upstream_crds),
            )
            if options.install:
                _say("Installing the chart")
                await self._install()
            _say(f"The sandbox is up, after {time.monotonic() - started:.0f}s")
            try:
                self._command = await asyncio.create_subprocess_exec(*options.command)
            except OSError as error:
                _say(f"Cannot run {options.command[0]}: {error.strerror}")
                return 127
            return isolation.shell_status(await self._command.wait())

    async def _install(self) -> None:
        values = (
            f"prometheus.url={addons.PROMETHEUS_URL}",
            f"prometheus.scrapeInterval={addons.SCRAPE_INTERVAL}",
            *self._options.values,
        )
        await self._programs.run(
            *("helm", "install", "shorttail", str(chart()), "--wait", "--timeout=2m"),
            *(f"--namespace={OPERATOR_NAMESPACE}", "--create-namespace"),
            *(f"--set={value}" for value in values),
        )

    async def _serve(self, nodes: Kubelet) -> None:
        async def control(request: web.Request) -> web.Response:
            program = self._programs.known.get(request.match_info["name"])
            if program is None:
                return web.Response(
                    status=404, text=f"choose from {', '.join(self._programs.known)}"
                )
            if request.match_info["verb"] == "stop":
                await self._programs.stop(program.name)
            else:
                await self._programs.start(program)
            return web.Response()

        application = web.Application()
        application.router.add_post("/{verb:start|stop}/{name}", control)
        application.router.add_get("/containerLogs/{namespace}/{pod}/{container}", nodes.logs)
        runner = web.AppRunner(application, access_log=None, handler_cancellation=True)
        await runner.setup()
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self._files.certificate, self._files.certificate_key)
        await web.TCPSite(runner, port=kubelet.PORT, ssl_context=tls).start()
        await web.TCPSite(runner, "127.0.0.1", URL(CONTROL_URL).port).start()


def _is_proxy(variable: str) -> bool:
    return variable.lower().endswith("_proxy")


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


async def _main() -> None:
    state = Path(os.environ[isolation.STATE_VARIABLE])
    logging.basicConfig(filename=state / "nodes.log", level=logging.INFO)
    logging.getLogger("httpx").setLevel(logging.WARNING)
    try:
        status = await Supervisor(Options.model_validate_json(sys.argv[1]), state).run()
    except SandboxError as error:
        _say(f"shorttail: {error}")
        status = 1
    # There is nothing to tidy: the kernel takes the namespaces down, with all that is in them.
    os._exit(status)


if __name__ == "__main__":
    asyncio.run(_main())
