"""How long a live reader and a live writer wait during a migration, through apply and psql.

Each migration is written as the lock advice says. Run: python -m benchmarks.lock_waits [ROWS]
"""

import os
import random
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

from dpone_impact_dagster.apply import apply_migration
from dpone_impact_dagster.changes import parse_script
from dpone_impact_dagster.model.execution import Authorization
from dpone_impact_dagster.targets import Connection, open_target
from dpone_impact_dagster.targets.postgres.cluster import run, throwaway_server

NO_TRANSACTION = "-- dpone-impact: no transaction\n"
BATCH = 20_000
LEAVE = Authorization(impact_plan_id="", plan="{}", basis="approved", environment="benchmark")


def migrations(rows: int) -> dict[str, str]:
    backfill = "".join(
        f"UPDATE orders SET client_id = customer_id WHERE id > {at} AND id <= {at + BATCH};\n"
        for at in range(0, rows, BATCH)
    )
    return {
        "add and backfill": f"{NO_TRANSACTION}ALTER TABLE orders ADD client_id bigint;\n{backfill}",
        "validated constraint": (
            f"{NO_TRANSACTION}ALTER TABLE orders ADD CONSTRAINT sane CHECK (amount > 0) NOT VALID;"
            "ALTER TABLE orders VALIDATE CONSTRAINT sane;"
        ),
        "index": "CREATE INDEX CONCURRENTLY ON orders (customer_id);",
    }


def by_apply(server: Connection, name: str, sql: str) -> None:
    with open_target(server) as target:
        migration = parse_script(sql, name, "postgres")
        outcome = apply_migration(target, migration, lambda _: LEAVE, execute=True)
    if outcome.status != "applied":
        sys.exit(f"{name}: {outcome.blockers}")


def by_psql(server: Connection, _: str, sql: str) -> None:
    address = ("-h", server.host, "-p", server.port, "-U", server.user, "-d", server.database)
    login = os.environ | {"PGPASSWORD": server.password.reveal()}
    run("psql", "-X", "-v", "ON_ERROR_STOP=1", *address, input=sql, env=login)


def longest_waits(server: Connection, rows: int, migrate: Callable[[], None]) -> list[float]:
    with open_target(server) as target:
        target.execute("DROP TABLE IF EXISTS orders")
        target.execute(
            "CREATE TABLE orders AS SELECT id, id % 1000 AS customer_id, 1 AS amount"
            f" FROM generate_series(1, {rows}) id"
        )
        target.execute("ALTER TABLE orders ADD PRIMARY KEY (id)")
        target.execute("VACUUM ANALYZE orders")
    traffic = ("SELECT amount FROM orders", "UPDATE orders SET amount = amount + 1")
    longest, over, ready = [0.0, 0.0], threading.Event(), threading.Barrier(3)

    def client(number: int) -> None:
        ids = random.Random(number)
        with open_target(server) as target:
            ready.wait()
            while not over.wait(0.002):
                start = time.monotonic()
                target.execute(f"{traffic[number]} WHERE id = {ids.randint(1, rows)}")
                longest[number] = max(longest[number], time.monotonic() - start)

    clients = [threading.Thread(target=client, args=(number,)) for number in range(2)]
    for thread in clients:
        thread.start()
    try:
        ready.wait()
        migrate()
    finally:
        over.set()
        for thread in clients:
            thread.join()
    return longest


def main() -> int:
    rows, within = int(sys.argv[1]) if sys.argv[1:] else 1_000_000, True
    print(f"Longest wait in seconds, of a reader and of a writer, on {rows:,} rows")
    with throwaway_server() as server:
        for name, sql in migrations(rows).items():
            plain, ours = (
                longest_waits(server, rows, partial(way, server, name, sql))
                for way in (by_psql, by_apply)
            )
            holds = all(a <= 1.5 * b + 0.2 for a, b in zip(ours, plain, strict=True))
            within &= holds
            print(
                f"{name:22} psql {plain[0]:.2f} {plain[1]:.2f}   apply {ours[0]:.2f} {ours[1]:.2f}"
                f"   {'within' if holds else 'OVER'} 1.5 times psql's plus 0.2"
            )
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
