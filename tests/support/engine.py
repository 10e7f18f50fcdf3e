"""One engine on loopback: real vLLM, or the simulated one."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

import httpx
from prometheus_client.parser import text_string_to_metric_families

from shorttail.sandbox.engine import faults
from shorttail.sandbox.vllm import install
from tests.support.cluster import eventually
from tests.support.door import CHAT, free_port

ENDLESS = 2000


class Engine:
    def __init__(self, url, process, faults_file):
        self.url, self.process, self._faults_file = url, process, faults_file
        self.client = httpx.Client(
            base_url=self.url, timeout=30, limits=httpx.Limits(max_keepalive_connections=0)
        )
        self._before = Counter()

    def listening(self):
        try:
            return self.client.get("/health").is_success
        except httpx.TransportError:
            return False

    def fault(self, **wanted):
        self._faults_file.write_text(json.dumps(wanted))
        time.sleep(2 * faults.POLL_SECONDS)

    def ask(self, tokens=2, **options):
        return self.client.post(CHAT, json=_chat(tokens, **options))

    def stream(self, tokens=ENDLESS, **options):
        """Open once the headers have come. Leaving the block is the client leaving."""
        return self.client.stream("POST", CHAT, json=_chat(tokens, stream=True, **options))

    def give_up(self, seconds, **options):
        with suppress(httpx.ReadTimeout):
            self.client.post(CHAT, json=_chat(ENDLESS, **options), timeout=seconds)
            raise AssertionError("It was answered")

    @contextmanager
    def busy(self, streams):
        held = sum(self.gauges()) + streams
        with ExitStack() as stack:
            opened = [stack.enter_context(self.stream()) for _ in range(streams)]
            eventually(lambda: sum(self.gauges()) == held, 20)
            yield opened

    def samples(self):
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def gauges(self):
        now = {sample.name: sample.value for sample in self.samples()}
        return now["vllm:num_requests_running"], now["vllm:num_requests_waiting"]

    def counters(self):
        """By the short names that the tests use."""
        found = Counter()
        for name, labels, value, *_ in self.samples():
            if name == "http_requests_total" and labels["method"] == "POST":
                found[labels["status"]] += value
            elif name == "vllm:request_success_total":
                found[labels["finished_reason"]] += value
            elif short := _SHORT_NAMES.get(name):
                found[short] += value
        return found

    def mark(self):
        self._before = self.counters()

    def counted(self, wanted):
        """Waits until exactly these counters have moved since the last mark, by exactly so much."""
        eventually(
            lambda: self.counters() - self._before == Counter(wanted),
            10,
            lambda: dict(self.counters() - self._before),
        )
        self.mark()


_SHORT_NAMES = {
    "vllm:admission_rejections_total": "refused",
    "vllm:time_to_first_token_seconds_count": "first token",
    "vllm:e2e_request_latency_seconds_count": "timed whole",
}


def _chat(tokens, **options):
    messages = [{"role": "user", "content": "Hello"}]
    return {"model": "test", "messages": messages, "max_tokens": tokens} | options


@contextmanager
def running(kind, directory, *arguments, host="127.0.0.1", port=None, **environment):
    command = [sys.executable, "-m", "shorttail.sandbox.engine"]
    if kind == "vllm":
        command = install.command(install.ensure(), directory)
    port, log, faults_file = port or free_port(), directory / "log", directory / "faults.json"
    command += ["serve", "test", f"--host={host}", f"--port={port}", "--sim-cold-start=0s"]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*command, *arguments],
            env=os.environ | {faults.FILE_VARIABLE: str(faults_file)} | environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        engine = Engine(f"http://{host}:{port}", process, faults_file)
        eventually(lambda: engine.listening() or process.poll() is not None, 240, log.read_text)
        assert process.poll() is None, log.read_text()
        yield engine
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
