"""A generated rename on PostgreSQL, while readers and writers are at work."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import psycopg

from dpone_impact_dagster.targets.postgres import witness
from tests.shop import consumer

# Only a test that hangs waits this long.
PATIENCE = 120


def session(database):
    settings = database.settings
    login = {key: settings[key] for key in ("host", "port", "user", "password")}
    return psycopg.connect(dbname=settings["database"], autocommit=True, **login)


class Clients:
    """Writers and readers of either column, each on a thread and a connection of its own."""

    def __init__(self, database, pool):
        self._database, self._pool = database, pool
        self._progress = threading.Condition()
        self._rounds, self._running, self._ids = {}, {}, count(3)
        # The version of each row's value that a writer has committed last.
        self.written = {}

    def start(self, column, *jobs):
        for job in jobs:
            self._rounds[column, job] = 0
            self._running[column, job] = future = self._pool.submit(self._work, column, job)
            future.add_done_callback(lambda _: self._notify())

    def stop(self, *columns):
        keys = [key for key in self._running if key[0] in columns]
        with self._progress:
            for key in keys:
                del self._rounds[key]
        for key in keys:
            self._running.pop(key).result(PATIENCE)

    def all_get_through(self):
        """Wait until each has done a whole round that began after this call."""
        with self._progress:
            goals = {key: rounds + 2 for key, rounds in self._rounds.items()}
            assert self._progress.wait_for(
                lambda: (
                    any(future.done() for future in self._running.values())
                    or all(self._rounds[key] >= goal for key, goal in goals.items())
                ),
                PATIENCE,
            )
        for future in self._running.values():
            assert not future.done(), future.exception()

    def _notify(self):
        with self._progress:
            self._progress.notify_all()

    def _work(self, column, job):
        with session(self._database) as connection:
            if job == "replicate":
                connection.execute("SET session_replication_role = replica")
            own = []
            while True:
                if job == "read":
                    self._read(connection, column)
                else:
                    self._write(connection, column, own)
                with self._progress:
                    if (column, job) not in self._rounds:
                        return
                    self._rounds[column, job] += 1
                    self._progress.notify_all()

    def _write(self, connection, column, own):
        own.append(new := next(self._ids))
        connection.execute(f"INSERT INTO raw.orders (id, {column}) VALUES ({new}, '0')")
        self.written[new], old = 0, own[len(own) // 2]
        version = self.written[old] + 1
        connection.execute(f"UPDATE raw.orders SET {column} = '{version}' WHERE id = {old}")
        self.written[old] = version
        connection.execute(f"UPDATE raw.orders SET total = {new} WHERE id = 2")

    def _read(self, connection, column):
        committed = self.written.copy()
        found = dict(connection.execute(f"SELECT id, {column} FROM raw.orders"))
        assert (found[1], found[2]) == ("a", "b")
        assert all(int(found[row]) >= version for row, version in committed.items())


@contextmanager
def at_work(database):
    with ThreadPoolExecutor(6) as pool:
        clients = Clients(database, pool)
        try:
            yield clients
        finally:
            clients.stop("customer", "buyer")


def test_old_and_new_writers_and_readers_all_work_through_a_rename(postgres):
    readers = [consumer("named", "finance", "customer", dataset="raw.orders")]
    readers.append(consumer("whole", "sales", dataset="raw.orders"))
    postgres.policy(approval={"require_owners": True}, sources={"manual": {"consumers": readers}})
    assert postgres.rewrite("ALTER TABLE raw.orders RENAME customer TO buyer").code == 0

    def apply(phase):
        clients.all_get_through()
        outcome = postgres.apply("V1", "--phase", phase)
        assert outcome["status"] in ("phase_applied", "applied"), str(outcome["findings"])
        clients.all_get_through()

    postgres.approve("V1", "--through-phase", "expand", by="the author")
    with at_work(postgres.db) as clients:
        clients.start("customer", "write", "replicate", "read")
        apply("prepare")
        apply("backfill")
        clients.start("buyer", "read")
        apply("expand")
        clients.start("buyer", "write", "replicate")
        assert postgres.apply("V1")["status"] != "applied"
        for owner in ("finance", "sales"):
            postgres.approve("V1", by=owner)
        apply("catch_up")
        clients.stop("customer")
        apply("contract")
    expected = {1: "a", 2: "b"} | {row: str(version) for row, version in clients.written.items()}
    assert dict(postgres.read("id, buyer", "raw.orders")) == expected
    assert postgres.db.rows("SELECT 1 FROM pg_proc WHERE proname ~ '_fill_(buyer|cust)'") == []


def test_a_backfill_that_is_under_way_keeps_out_no_reader_and_no_new_row(postgres):
    postgres.rewrite("ALTER TABLE raw.orders RENAME customer TO buyer")
    postgres.approve("V1")
    postgres.apply("V1", "--phase", "prepare")
    held = "SELECT mode FROM pg_locks WHERE relation = 'raw.orders'::regclass AND pid IN"
    held += " (SELECT pid FROM pg_stat_activity WHERE wait_event = 'transactionid')"
    with ThreadPoolExecutor(1) as pool, session(postgres.db) as other:
        with session(postgres.db) as holder, holder.transaction():
            holder.execute("SELECT FROM raw.orders WHERE id = 2 FOR UPDATE")
            backfill = pool.submit(postgres.apply, "V1", "--phase", "backfill")
            while not (modes := other.execute(f"{held} AND locktype = 'relation'").fetchall()):
                assert not backfill.done(), backfill.result()
            assert {mode for (mode,) in modes} <= {"RowExclusiveLock", "AccessShareLock"}
            other.execute("INSERT INTO raw.orders (id, customer) VALUES (3, 'c')")
            assert other.execute("SELECT count(*) FROM raw.orders").fetchall() == [(3,)]
        assert backfill.result()["status"] == "phase_applied"
    assert postgres.read("buyer", "raw.orders") == [("a",), ("b",), ("c",)]


def test_a_backfill_of_a_table_too_large_for_checksums_is_within_its_plan(postgres, monkeypatch):
    monkeypatch.setattr(witness, "_TRIGGER_BUDGET", 0)
    postgres.rewrite(
        "ALTER TABLE raw.orders RENAME customer TO buyer; ALTER TABLE raw.orders RENAME total TO n"
    )
    postgres.approve("V1", "--through-phase", "expand")
    assert postgres.apply("V1")["status"] == "phase_applied"
    assert postgres.read("buyer, n", "raw.orders") == [("a", 450), ("b", 7)]
