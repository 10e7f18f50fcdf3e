"""The sidecar that answers the engine's startup probe, once the warm-up requests have run.

The kubelet sends that probe only while the engine is starting, and stops at the first success. So
a probe that follows a success means a new engine process, and warm-up runs again.
"""

import json
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx

PORT = 15900
PATH = "/warm"
TIMINGS_PATH = "/timings"
"""When the engine had loaded, and when it was warm. The operator asks once for each new pod."""
REQUEST_SECONDS = 600
_POLL_SECONDS = 0.2
_WARM_FOR_SECONDS = 6
"""A result that no probe has collected by then may be of an engine that has since died."""


class WarmUp:
    def __init__(self, engine: httpx.Client, health_path: str, bodies: Sequence[str]) -> None:
        self._engine, self._health_path, self._bodies = engine, health_path, bodies
        self._worker: threading.Thread | None = None
        self._warm_at: float | None = None
        self._failure = ""
        self._loading = True
        self.timings: dict[str, float] = {}

    def probe(self) -> tuple[bool, str]:
        if self._worker is None or not self._worker.is_alive():
            warm_at, self._warm_at = self._warm_at, None
            self._loading = not self._loaded()
            fresh = warm_at is not None and time.monotonic() - warm_at < _WARM_FOR_SECONDS
            if fresh and not self._loading:
                return True, "Warm."
            self._worker = threading.Thread(target=self._run, daemon=True)
            self._worker.start()
        return False, "The engine is loading." if self._loading else f"Warming up. {self._failure}"

    def _loaded(self) -> bool:
        try:
            return self._engine.get(self._health_path, timeout=3).is_success
        except httpx.HTTPError:
            return False

    def _run(self) -> None:
        # Waiting for the kubelet's next probe would add up to two seconds to every start.
        while self._loading:
            time.sleep(_POLL_SECONDS)
            self._loading = not self._loaded()
        self.timings.setdefault("loadedAt", time.time())
        for number, body in enumerate(self._bodies, start=1):
            try:
                response = self._engine.post("/v1/chat/completions", content=body)
                failure = "" if response.is_success else f"{response.status_code} {response.text}"
            except httpx.HTTPError as error:
                failure = repr(error)
            if failure:
                self._failure = f"Request {number} failed: {failure[:300]}"
                print(self._failure, flush=True)
                return
        print(f"Ran {len(self._bodies)} warm-up requests.", flush=True)
        self.timings.setdefault("warmAt", time.time())
        self._failure, self._warm_at = "", time.monotonic()


def main() -> None:
    port, health_path, *bodies = sys.argv[1:]
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get("OPENAI_API_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    engine = httpx.Client(
        base_url=f"http://127.0.0.1:{port}",
        headers=headers,
        timeout=REQUEST_SECONDS,
        trust_env=False,
    )
    warm_up = WarmUp(engine, health_path, bodies)

    class Probe(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            ok, text = self.path == TIMINGS_PATH, json.dumps(warm_up.timings)
            if self.path == PATH:
                ok, text = warm_up.probe()
            self.send_response_only(200 if ok else 503)
            self.end_headers()
            self.wfile.write(text.encode())

    # As a container's first process, it would otherwise ignore SIGTERM.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server = HTTPServer(("", PORT), Probe, bind_and_activate=False)
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    server.socket = socket.create_server(("", PORT), family=family, dualstack_ipv6=both)
    server.serve_forever()


if __name__ == "__main__":
    main()
