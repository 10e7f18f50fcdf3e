"""Where the time to a first byte goes: DNS, connect, TLS and the server, apart."""

import socket
import time
from collections.abc import Iterator

import httpx

STAGES = ("dns", "connect", "tls", "first_byte")
_TRACED = {"connect": "connect_tcp", "tls": "start_tls"}


def rounds(
    url: httpx.URL, count: int, timeout: float
) -> Iterator[tuple[str, int, dict[str, float]]]:
    """A request on a new connection, and one more on the same. Gives kind, status and times."""
    host, tls = url.raw_host.decode(), httpx.create_ssl_context()
    for _ in range(count):
        began = time.perf_counter()
        found = socket.getaddrinfo(host, url.port or url.scheme, type=socket.SOCK_STREAM)
        dns = {"dns": time.perf_counter() - began}
        # By address, so that connecting does not look the name up again.
        targets = [url.copy_with(host=str(entry[4][0])) for entry in found]
        headers = {"Host": url.netloc.decode()}
        with httpx.Client(verify=tls, timeout=timeout, headers=headers, trust_env=False) as client:
            while True:
                try:
                    status, times = _timed(client, targets[0], host)
                    break
                except httpx.ConnectError:
                    if not (targets := targets[1:]):
                        raise
            yield "new", status, dns | times
            status, times = _timed(client, targets[0], host)
            yield "reopened" if "connect" in times else "reused", status, times


def _timed(client: httpx.Client, url: httpx.URL, host: str) -> tuple[int, dict[str, float]]:
    at: dict[str, float] = {}

    def trace(event: str, _: object) -> None:
        at[event.partition(".")[2]] = time.perf_counter()

    with client.stream("GET", url, extensions={"trace": trace, "sni_hostname": host}) as response:
        # Only a body that has been read leaves its connection fit for reuse, but it may never end.
        for _ in response.iter_raw():
            if (
                response.num_bytes_downloaded > 1 << 20
                or time.perf_counter() - max(at.values()) > 2
            ):
                break
    times = {
        stage: at[f"{event}.complete"] - at[f"{event}.started"]
        for stage, event in _TRACED.items()
        if f"{event}.complete" in at
    }
    waited = at["receive_response_headers.complete"] - at["send_request_headers.started"]
    return response.status_code, times | {"first_byte": waited}
