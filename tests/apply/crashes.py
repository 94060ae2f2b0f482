"""Kills a real applier, applies again, and compares the result with a clean run's."""

import multiprocessing
import os
import signal
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from dpone_impact_dagster import apply
from dpone_impact_dagster.targets import open_target
from tests import packs
from tests.apply.shop import leave, pack, rebuild_sql, run, script, stock
from tests.apply.states import state_of
from tests.engines import memory_folder, new_clickhouse, new_duckdb, new_postgres

SCENARIOS = ("shadow", "in_place")
_CHUNKS = " SETTINGS max_block_size = 2000, min_insert_block_size_rows = 2000"

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([__name__, "duckdb", "psycopg", "clickhouse_connect"])


def migration_for(database, scenario):
    clickhouse = database.engine == "clickhouse"
    if scenario == "shadow" and clickhouse:
        document = packs.shadow_pack()
        # In small blocks, so that a kill leaves part of the rows.
        document["phases"][2]["operations"][0]["sql"] += _CHUNKS
        return pack(packs.sealed(document))
    if scenario == "shadow":
        return script(database, rebuild_sql(database.engine))
    update = "ALTER TABLE shop.orders UPDATE" if clickhouse else "UPDATE shop.orders SET"
    index = {
        "clickhouse": "ALTER TABLE shop.orders ADD INDEX by_id id TYPE minmax",
        "duckdb": "CREATE INDEX by_id ON shop.orders (id)",
        "postgres": "CREATE INDEX CONCURRENTLY by_id ON shop.orders (id)",
    }
    return script(
        database,
        f"""ALTER TABLE shop.orders ADD COLUMN channel TEXT;
        {update} amount = amount * 100 WHERE true;
        -- dpone-impact: phase second
        INSERT INTO shop.orders SELECT * FROM shop.orders{_CHUNKS * clickhouse};
        ALTER TABLE shop.orders RENAME COLUMN status TO state;
        -- dpone-impact: phase third
        ALTER TABLE shop.orders DROP COLUMN note;
        {index[database.engine]};""",
    )


class Crashes:
    """One engine and one scenario. `boundaries` and `seconds` are those of a clean run."""

    def __init__(self, engine, scenario, rows, server=None):
        self.engine, self.scenario, self.rows, self.server = engine, scenario, rows, server
        with self._database() as database:
            self.boundaries, self.seconds = self._apply(database)
            self.clean = state_of(database)

    def trial(self, *, boundary=None, after_seconds=None):
        """Whether the applier was killed, and "same", "unknown", or what went wrong."""
        with self._database() as database:
            killed = self._apply(database, boundary, after_seconds) is None
            with database.kept_running():
                outcome = run(database, migration_for(database, self.scenario))
                if outcome.status == "outcome_unknown":
                    return killed, "unknown"
                if outcome.status not in ("applied", "already_applied"):
                    return killed, f"{outcome.status}: {outcome.blockers}"
                state = state_of(database)
            return killed, "same" if state == self.clean else f"{state} is not {self.clean}"

    @contextmanager
    def _database(self):
        with tempfile.TemporaryDirectory(dir=memory_folder()) as name:
            if self.engine != "postgres":
                yield (new_duckdb if self.engine == "duckdb" else new_clickhouse)(Path(name))
                return
            database = new_postgres(self.server, Path(name))
            yield database
            with open_target(self.server) as target:
                target.execute(f"DROP DATABASE {database.settings['database']} WITH (FORCE)")

    def _apply(self, database, boundary=None, after_seconds=None):
        ours, theirs = _PROCESSES.Pipe()
        arguments = (theirs, database, self.scenario, self.rows, boundary)
        applier = _PROCESSES.Process(target=_applier, args=arguments)
        applier.start()
        theirs.close()
        ours.recv()
        if after_seconds is not None and not ours.poll(after_seconds):
            applier.kill()
        applier.join()
        try:
            return ours.recv()
        except EOFError:
            assert applier.exitcode == -signal.SIGKILL
            return None


def _applier(parent, database, scenario, rows, fatal):
    """A boundary lies before and after each write: a step, a ledger entry, a commit."""
    numbers = {
        "clickhouse": f"numbers(10, {rows})",
        "duckdb": f"range(10, 10 + {rows}) t(number)",
        "postgres": f"generate_series(10, 9 + {rows}) number",
    }
    passed = 0

    def boundary():
        nonlocal passed
        if passed == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        passed += 1

    with database.open() as target:
        stock(database).run(
            "INSERT INTO shop.orders SELECT number, number % 97, number % 1000, 'paid', NULL"
            f" FROM {numbers[database.engine]}"
        )
        execute, migration = target.execute, migration_for(database, scenario)

        def mortal(sql):
            boundary()
            execute(sql)
            boundary()

        target.execute = mortal
        parent.send("ready")
        start = time.perf_counter()
        outcome = apply.apply_migration(target, migration, lambda _: leave(), execute=True)
        assert outcome.status == "applied", outcome
        parent.send((passed, time.perf_counter() - start))
