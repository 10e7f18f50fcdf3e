"""The cluster's own programs: started, waited for, and stopped or started again on request."""

import asyncio
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import httpx

from shorttail.sandbox import SandboxError
from shorttail.sandbox.site import Site

START_SECONDS = 120


@dataclass(frozen=True)
class Program:
    name: str
    site: Site
    command: tuple[str, ...]
    ready_url: str | None


class Programs:
    def __init__(self, logs: Path, environment: Mapping[str, str]) -> None:
        self.known: dict[str, Program] = {}
        self._logs, self._environment = logs, environment
        self._running: dict[str, asyncio.subprocess.Process] = {}
        logs.mkdir()

    async def launch(
        self, site: Site, program: str, arguments: tuple[str, ...], ready_url: str | None = None
    ) -> None:
        await self.start(Program(site.label(program), site, (program, *arguments), ready_url))

    async def start(self, program: Program) -> None:
        self.known[program.name] = program
        if program.name in self._running:
            return
        with (self._logs / f"{program.name}.log").open("ab") as log:
            self._running[program.name] = await asyncio.create_subprocess_exec(
                *program.command,
                env=self._environment_at(program.site),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the user's command.
            )
        if program.ready_url:
            await self._wait(program.name, program.ready_url)

    async def stop(self, name: str) -> None:
        if process := self._running.pop(name, None):
            process.terminate()
            try:
                await asyncio.wait_for(process.wait(), 5)
            except TimeoutError:
                process.kill()
                await process.wait()

    def signal(self, name: str, number: int) -> None:
        if process := self._running.get(name):
            process.send_signal(number)

    async def run(self, site: Site, *command: str, stdin: str = "") -> None:
        process = await asyncio.create_subprocess_exec(
            *command,
            env=self._environment_at(site),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
        output, _ = await process.communicate(stdin.encode())
        if process.returncode:
            raise SandboxError(f"{' '.join(command[:2])} failed: {output.decode().strip()}")

    def _environment_at(self, site: Site) -> dict[str, str]:
        return {**self._environment, "KUBECONFIG": str(site.kubeconfig)}

    async def _wait(self, name: str, url: str) -> None:
        # The API server makes its certificate as it starts, so there is nothing to verify against.
        async with httpx.AsyncClient(verify=False, trust_env=False) as http:
            for _ in range(START_SECONDS * 10):
                if self._running[name].returncode is not None:
                    break
                try:
                    if (await http.get(url)).is_success:
                        return
                except (httpx.TransportError, ssl.SSLError):
                    pass
                await asyncio.sleep(0.1)
        log = (self._logs / f"{name}.log").read_text(errors="replace")
        raise SandboxError(f"{name} did not start. Its log ends:\n{log[-2000:]}")
