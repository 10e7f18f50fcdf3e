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
from shorttail.sandbox.network import HOSTS, Network
from shorttail.sandbox.node import images, kubelet
from shorttail.sandbox.node.kubelet import Kubelet
from shorttail.sandbox.options import CONTROL_URL, Options
from shorttail.sandbox.programs import Programs
from shorttail.sandbox.site import NAMES, Site

OPERATOR_NAMESPACE = "shorttail-system"
_SETTINGS_FOR_OTHER_CLUSTERS = ("HELM_", "KUBE")


def chart() -> Path:
    """A wheel carries a copy of the chart. An editable install uses the checkout's."""
    packaged = Path(__file__).with_name("chart")
    return packaged if packaged.exists() else Path(__file__).parents[3] / "charts" / "shorttail"


class Supervisor:
    def __init__(self, options: Options, state: Path) -> None:
        self._options = options
        self._home, self._peer = Site(0, state), Site(1, state / NAMES[1])
        self._sites: list[Site] = []
        self._resources = contextlib.AsyncExitStack()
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
            "KUBECONFIG": str(self._home.kubeconfig),
            "PEER_KUBECONFIG": str(self._peer.kubeconfig),
            "KUBECACHEDIR": str(state / "kubectl-cache"),
            "PROMETHEUS_URL": addons.PROMETHEUS_URL,
            "GATEWAY_URL": f"http://{HOSTS[0]}",
            "PEER_GATEWAY_URL": f"http://{HOSTS[1]}",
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
        started, options = time.monotonic(), self._options
        _say("Starting etcd, the API server, Prometheus and Traefik")
        self._network = await asyncio.to_thread(Network)
        await self._serve_controls()
        await self._boot(self._home)
        _say(f"The sandbox is up, after {time.monotonic() - started:.0f}s")
        try:
            self._command = await asyncio.create_subprocess_exec(*options.command)
        except OSError as error:
            _say(f"Cannot run {options.command[0]}: {error.strerror}")
            return 127
        return isolation.shell_status(await self._command.wait())

    async def _boot(self, site: Site) -> None:
        options, programs = self._options, self._programs
        self._sites.append(site)
        site.state.mkdir(exist_ok=True)
        await controlplane.start(programs, site)
        client = await self._resources.enter_async_context(connect(kubeconfig=str(site.kubeconfig)))
        search_path = images.search_path(site.state, options.programs, options.vllm)
        nodes = Kubelet(client, self._network, site, search_path)
        await nodes.start()
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(site.certificate, site.certificate_key)
        logs = web.get("/containerLogs/{namespace}/{pod}/{container}", nodes.logs)
        await _listen(logs, site.host, kubelet.PORT, tls)
        await asyncio.gather(
            addons.start_prometheus(programs, self._sites),
            addons.start_dns(programs, site),
            addons.start_gateway(programs, site, options.upstream_crds),
        )
        if options.install:
            await self._install(site)

    async def _install(self, site: Site) -> None:
        values = (
            f"prometheus.url={addons.PROMETHEUS_URL}",
            f"prometheus.scrapeInterval={addons.SCRAPE_INTERVAL}",
            f"prometheus.matchers.cluster={site.name}",
            "rbac.evictPods=true",
            *self._options.values,
        )
        await self._programs.run(
            site,
            *("helm", "install", "shorttail", str(chart()), "--wait", "--timeout=2m"),
            *(f"--namespace={OPERATOR_NAMESPACE}", "--create-namespace"),
            *(f"--set={value}" for value in values),
        )

    async def _serve_controls(self) -> None:
        async def control(request: web.Request) -> web.Response:
            verb, name = request.match_info["verb"], request.match_info["name"]
            known = self._programs.known
            if (verb, name) == ("start", self._peer.name):
                if self._peer not in self._sites:
                    await self._boot(self._peer)
            elif name not in known:
                return web.Response(status=404, text=f"choose from {', '.join(known)}")
            elif verb == "stop":
                await self._programs.stop(name)
            else:
                await self._programs.start(known[name])
            return web.Response()

        address = URL(CONTROL_URL)
        await _listen(web.post("/{verb:start|stop}/{name}", control), address.host, address.port)


async def _listen(
    route: web.RouteDef, host: str | None, port: int | None, tls: ssl.SSLContext | None = None
) -> None:
    application = web.Application()
    application.add_routes([route])
    runner = web.AppRunner(application, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, host, port, ssl_context=tls).start()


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
