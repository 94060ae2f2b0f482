"""A throwaway PostgreSQL server in a temporary folder, reached through a socket there."""

import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.targets.connection import Connection, Secret

SUPERUSER = "dpone_impact_admin"


def programs() -> Path | None:
    """The folder that holds initdb: on PATH, or the newest that a distribution keeps aside."""
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    aside = [
        *Path("/usr/lib/postgresql").glob("*/bin/initdb"),
        *Path("/usr").glob("pgsql-*/bin/initdb"),
    ]
    newest = max(aside, key=lambda path: (len(str(path)), str(path)), default=None)
    return newest.parent if newest else None


def run(program: str, *arguments: object, **options: object) -> str:
    if (folder := programs()) is None:
        raise ImpactError(
            "a scratch PostgreSQL needs the server's programs (initdb, pg_ctl, pg_dump) "
            "on this machine; install the postgresql package"
        )
    try:
        done = subprocess.run(  # type: ignore[call-overload]
            [folder / program, *map(str, arguments)], capture_output=True, text=True, **options
        )
    except OSError as error:
        raise ImpactError(f"{program} did not start: {error.strerror}") from None
    if done.returncode:
        raise ImpactError(f"{program} failed: {' '.join(done.stderr.split())}")
    return str(done.stdout)


@contextmanager
def throwaway_server(
    loopback_port: int | None = None, parent: Path | None = None
) -> Iterator[Connection]:
    """Yield the superuser's connection. The server listens on TCP only if given a port."""
    with tempfile.TemporaryDirectory(prefix="dpone-impact-pg-", dir=parent) as name:
        folder, password = Path(name), secrets.token_hex(16)
        data, port = folder / "data", loopback_port or 5432
        (folder / "password").write_text(password)
        owner: dict[str, object] = {"cwd": folder}
        if os.name == "posix" and os.geteuid() == 0:  # PostgreSQL refuses to run as root
            owner["user"] = "nobody"
            for path in (folder, folder / "password"):
                shutil.chown(path, "nobody")
        login = ("-U", SUPERUSER, "--pwfile=password", "--auth=scram-sha-256")
        run("initdb", "-D", data, *login, "--no-sync", "--encoding=UTF8", "--no-locale", **owner)
        with (data / "postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '{'127.0.0.1' if loopback_port else ''}'\nport = {port}\n"
                f"unix_socket_directories = '{folder}'\nfsync = off\n"
            )
        try:
            run("pg_ctl", "start", "--wait", "-D", data, "-l", folder / "log", **owner)
            yield Connection(
                type="postgres",
                host="127.0.0.1" if loopback_port else str(folder),
                port=port,
                database="postgres",
                user=SUPERUSER,
                password=Secret(password),
            )
        finally:
            with suppress(ImpactError):
                run("pg_ctl", "stop", "--wait", "--mode=immediate", "-D", data, **owner)
