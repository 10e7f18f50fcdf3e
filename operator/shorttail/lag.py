"""The sidecar that measures how far a PostgreSQL replica is behind its primary.

A replica's own last-replay time grows while the primary is merely idle, and looks current while
the replica is cut off. So this asks the primary where its log stands, and exports how long ago
the primary stood where the replica stands now.
"""

import math
import signal
import sys
import time
from collections import deque
from pathlib import Path

import psycopg
from prometheus_client import CollectorRegistry, Gauge, start_http_server

POLL_SECONDS = 0.25
RETRY_SECONDS = 2
_OPTIONS = "client_encoding=utf8 connect_timeout=5 tcp_user_timeout=5000 keepalives_idle=5"
_REPLAYED = """select pg_last_wal_replay_lsn()::text, pg_is_in_recovery(),
    exists (select from pg_stat_wal_receiver)"""
_UNDEFINED_FILE = b"58P01"


class Lag:
    def __init__(self) -> None:
        self._marks: deque[tuple[float, int]] = deque(maxlen=4096)
        self._caught_up_at = math.nan

    def seconds(self, now: float) -> float:
        """NaN until the replica has once been seen to catch up."""
        return now - self._caught_up_at

    def primary_at(self, position: int, when: float) -> None:
        self._marks.append((when, position))

    def replayed(self, position: int) -> None:
        while self._marks and self._marks[0][1] <= position:
            self._caught_up_at = self._marks.popleft()[0]


def position(lsn: str) -> int:
    high, low = lsn.split("/")
    return int(high, 16) << 32 | int(low, 16)


def follow(lag: Lag, shared: Path, port: str) -> None:
    with (
        psycopg.connect(f"replication=true {_OPTIONS}", autocommit=True) as primary,
        psycopg.connect(
            f"dbname=postgres {_OPTIONS}", host=str(shared), port=port, autocommit=True
        ) as replica,
    ):
        # Replication commands cannot be prepared.
        primary.prepare_threshold = None
        [(system,)] = replica.execute("select system_identifier::text from pg_control_system()")
        while True:
            [(replayed, recovering, streaming)] = replica.execute(_REPLAYED)
            asked_at = time.monotonic()
            [(primary_system, _, written, _)] = primary.execute("IDENTIFY_SYSTEM")
            if primary_system != system or not recovering or position(replayed) > position(written):
                # It may hold what the primary has lost, so it is left for a person to judge.
                raise psycopg.Error("this replica's data is not the primary's; delete its volume")
            lag.primary_at(position(written), asked_at)
            lag.replayed(position(replayed))
            if not streaming and position(replayed) < position(written):
                if _log_is_gone(primary, replayed):
                    (shared / "behind").touch()
                raise psycopg.Error("the replica is not receiving the primary's log")
            time.sleep(POLL_SECONDS)


def _log_is_gone(primary: psycopg.Connection[tuple[str, ...]], since: str) -> bool:
    """Leaves the connection unfit for anything else."""
    connection = primary.pgconn
    result = connection.exec_(f"START_REPLICATION PHYSICAL {since}".encode())
    if result.status == psycopg.pq.ExecStatus.COPY_BOTH:
        while (message := connection.get_copy_data(0))[0] > 0:
            if bytes(message[1]).startswith(b"w"):
                return False
        result = connection.get_result() or result
    return result.error_field(psycopg.pq.DiagnosticField.SQLSTATE) == _UNDEFINED_FILE


def main() -> None:
    shared, port, metrics_port = sys.argv[1:]
    lag, registry, said = Lag(), CollectorRegistry(), ""
    gauge = Gauge("shorttail_index_lag_seconds", "How far the replica is behind", registry=registry)
    gauge.set_function(lambda: lag.seconds(time.monotonic()))
    start_http_server(int(metrics_port), registry=registry)
    # As a container's first process, it would otherwise ignore SIGTERM.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    while True:
        try:
            follow(lag, Path(shared), port)
        except psycopg.Error as error:
            if str(error) != said:
                print(said := str(error), flush=True)
            time.sleep(RETRY_SECONDS)


if __name__ == "__main__":
    main()
