"""Does for the sandbox's real PostgreSQL what the pgvector image's entry point does."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from shorttail.sandbox import linux

_NOBODY = 65534


def main() -> None:
    linux.become(_NOBODY)  # PostgreSQL refuses to run as root.
    data = Path(os.environ.setdefault("PGDATA", str(Path.home() / "data")))
    if not (data / "PG_VERSION").exists():
        password = Path.home() / "password"
        password.write_text(os.environ.get("POSTGRES_PASSWORD", ""))
        method = os.environ.get("POSTGRES_HOST_AUTH_METHOD", "scram-sha-256")
        options = [f"--username={os.environ.get('POSTGRES_USER', 'postgres')}", "--no-sync"]
        options += [] if method == "trust" else [f"--pwfile={password}"]
        subprocess.run(["initdb", *options], check=True)
        with (data / "pg_hba.conf").open("a") as rules:
            rules.write(f"host all all all {method}\n")
        with (data / "postgresql.conf").open("a") as settings:
            settings.write("listen_addresses = '*'\nunix_socket_directories = ''\n")
        _run_first_time_scripts(os.environ.get("POSTGRES_USER", "postgres"))
    arguments = sys.argv[2:] if sys.argv[1:2] == ["postgres"] else sys.argv[1:]
    os.execvp("postgres", ["postgres", *arguments])


def _run_first_time_scripts(user: str) -> None:
    if not (scripts := sorted(Path("/docker-entrypoint-initdb.d").glob("*"))):
        return
    sockets = tempfile.mkdtemp(dir="/dev/shm")
    environment = os.environ | {"PGHOST": sockets, "PGUSER": user, "POSTGRES_USER": user}
    private = f"--options=-c listen_addresses= -c unix_socket_directories={sockets}"
    subprocess.run(["pg_ctl", "start", private], env=environment, check=True)
    for script in scripts:
        reader = ["psql", "-v", "ON_ERROR_STOP=1", "-f"] if script.suffix == ".sql" else ["bash"]
        subprocess.run([*reader, script], env=environment, check=True)
    subprocess.run(["pg_ctl", "stop"], check=True)
    Path(sockets).rmdir()


if __name__ == "__main__":
    main()
