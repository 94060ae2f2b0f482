"""PostgreSQL behind a real PgBouncer."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.targets.target import poll
from tests.apply.shop import run
from tests.engines import free_port
from tests.needs import missing


def client(database):
    keys = {"host": "host", "port": "port", "dbname": "database", "user": "user"}
    settings = {key: database.settings[name] for key, name in keys.items()}
    return psycopg.connect(**settings, prepare_threshold=None)


def is_up(database):
    try:
        client(database).close()
    except psycopg.OperationalError:
        return False
    return True


@contextmanager
def pgbouncer(database, settings):
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not program:
        missing("PgBouncer")
    behind, pooled = database.settings, database.but(port=free_port())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n{behind['database']} = host=127.0.0.1 port={behind['port']}"
            f" user={behind['user']} password={behind['password']}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {pooled.settings['port']}\n"
            f"unix_socket_dir =\nauth_type = any\n{settings}\n"
        )
        user = "nobody" if os.geteuid() == 0 else None
        with subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=folder, user=user) as process:
            try:
                assert poll(lambda: is_up(pooled), 30)
                yield pooled
            finally:
                process.kill()


def what_clients_meet(pooled):
    """Their transactions overlap, so each meets another backend."""
    settings = "SELECT current_setting('lock_timeout'), current_setting('transaction_read_only')"
    with client(pooled) as one, client(pooled) as two, client(pooled) as three:
        return {each.execute(settings).fetchone() for each in (one, two, three)}


@pytest.mark.parametrize("in_turn", [0, 1])
def test_a_transaction_pool_is_refused_and_left_as_it_was(postgres_db, in_turn):
    with pgbouncer(postgres_db, f"pool_mode = transaction\nserver_round_robin = {in_turn}") as pool:
        before = what_clients_meet(pool)
        for execute in (False, True):
            with pytest.raises(Refusal, match="PgBouncer in transaction mode"):
                run(pool, "CREATE TABLE t (id int)", execute=execute)
        assert what_clients_meet(pool) == before == {("0", "off")}
    assert postgres_db.columns("public.t") is None


def test_a_session_pool_applies_once(postgres_db):
    with pgbouncer(postgres_db, "pool_mode = session") as pool:
        statuses = [run(pool, "CREATE TABLE t (id int)").status for _ in range(2)]
        assert statuses == ["applied", "already_applied"]
        assert what_clients_meet(pool) == {("0", "off")}
