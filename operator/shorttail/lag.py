"""The sidecar that measures how far a PostgreSQL replica is behind its primary.

A replica's own last-replay time grows while the primary is merely idle, and looks current while
the replica is cut off. So this asks the primary where its log stands, and exports how long ago
the primary stood where the replica stands now.
"""

import math
import signal
import socket
import sys
import time
from collections import deque
from pathlib import Path

import psycopg
from prometheus_client import CollectorRegistry, Gauge, start_http_server

POLL_SECONDS = 0.25
RETRY_SECONDS = 2
_OPTIONS = "client_encoding=utf8 connect_timeout=5 tcp_user_timeout=5000 keepalives_idle=5"
_STANDING = """select pg_last_wal_replay_lsn()::text,
    greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn())::text,
    exists (select from pg_stat_wal_receiver),
    pg_is_in_recovery(),
    greatest(timeline_id, min_recovery_end_timeline)
    from pg_control_checkpoint(), pg_control_recovery()"""
# When the primary raises one of these, recovery pauses until the replica has restarted.
_LIMITS = (
    *("max_connections", "max_worker_processes", "max_wal_senders"),
    *("max_prepared_transactions", "max_locks_per_transaction"),
)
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


def descends(history: str, timeline: int, received: str) -> bool:
    """Whether a later timeline, with this history, left the replica's after all that it holds."""
    forks = (line.split()[:2] for line in history.splitlines() if line[:1].isdigit())
    return any(int(left) == timeline and position(at) >= position(received) for left, at in forks)


def follow(lag: Lag, shared: Path, port: str) -> None:
    """Leaves files for the probes: `foreign` stops reads, `behind` reseeds, `restart` restarts."""
    with (
        psycopg.connect(f"replication=true {_OPTIONS}", autocommit=True) as primary,
        psycopg.connect(
            f"dbname=postgres {_OPTIONS}", host=str(shared), port=port, autocommit=True
        ) as replica,
    ):
        # Replication commands cannot be prepared.
        primary.prepare_threshold = None
        [(system,)] = replica.execute("select system_identifier::text from pg_control_system()")
        for name in _LIMITS:
            [(theirs,)], [(ours,)] = (each.execute(f"SHOW {name}") for each in (primary, replica))
            if int(theirs) > int(ours):
                (shared / "limits").write_text(_limits(primary, replica))
                (shared / "restart").touch()
        while True:
            [(replayed, received, streaming, recovering, timeline)] = replica.execute(_STANDING)
            asked_at = time.monotonic()
            [(their_system, their_timeline, written, _)] = primary.execute("IDENTIFY_SYSTEM")
            related = (
                their_system == system and recovering and position(replayed) <= position(written)
            )
            if related and not streaming and int(their_timeline) != timeline:
                related = int(their_timeline) > timeline and descends(
                    _history(primary, their_timeline), timeline, received
                )
            if not related:
                # It may hold what the primary has lost, so it is left for a person to judge.
                (shared / "foreign").touch()
                raise psycopg.Error("this replica's data is not the primary's; delete its volume")
            (shared / "foreign").unlink(missing_ok=True)
            lag.primary_at(position(written), asked_at)
            lag.replayed(position(replayed))
            if not streaming and position(received) < position(written):
                if _log_is_gone(primary, received):
                    (shared / "behind").touch()
                    (shared / "restart").touch()
                raise psycopg.Error("the replica is not receiving the primary's log")
            time.sleep(POLL_SECONDS)


def _limits(*servers: psycopg.Connection[tuple[str, ...]]) -> str:
    def highest(name: str) -> int:
        return max(int(value) for server in servers for (value,) in server.execute(f"SHOW {name}"))

    return " ".join(f"--{name}={highest(name)}" for name in _LIMITS)


def _history(primary: psycopg.Connection[tuple[str, ...]], timeline: int) -> str:
    result = primary.pgconn.exec_(b"TIMELINE_HISTORY %d" % int(timeline))
    return (result.get_value(0, 1) or b"").decode() if result.ntuples else ""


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
    start_http_server(
        int(metrics_port), "::" if socket.has_dualstack_ipv6() else "0.0.0.0", registry
    )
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
