"""What the witness adds to a rewrite of a large table, and to a transaction among many tables.

python -m benchmarks.witness [--rows 1000000] [--tables 2000] [--rounds 5]

The witness's own calls are timed inside each transaction, so both sides of a ratio share one run.
DuckDB runs in this process, so its figures are CPU time.
"""

import argparse
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from dpone_impact_dagster.changes import parse_script
from dpone_impact_dagster.changes.steps import migration_steps
from dpone_impact_dagster.targets.postgres.cluster import throwaway_server
from tests.engines import free_port, new_duckdb, new_postgres

MOST_SHARE, MOST_SECONDS = 0.05, 0.1
COLUMNS = "id BIGINT PRIMARY KEY, amount INT, status TEXT, note TEXT, day DATE"
RETYPE = "ALTER TABLE big ALTER COLUMN amount TYPE {type}"
REBUILD = "CREATE OR REPLACE TABLE big AS SELECT id, amount::{type} AS amount, note FROM big"


def timed(target, sql):
    """The seconds of the transaction's own statements with its commit, and those of the witness."""
    steps = migration_steps(parse_script(sql, "m", target.dialect.engine))
    clock = time.process_time if target.dialect.engine == "duckdb" else time.perf_counter
    start, own = clock(), 0
    with target.transaction():
        witness = target.witness()
        for step in steps:
            with witness.watching(step):
                began = clock()
                target.execute(step.sql)
                own += clock() - began
        changes = witness.changes()
        watched = clock() - start - own
    if not changes:
        sys.exit(f"The witness saw nothing of: {sql}")
    return clock() - start - watched, watched


def share_of(target, name, sql, rounds):
    types = ("NUMERIC(18, 2)", "BIGINT")
    runs = [timed(target, sql.format(type=types[n % 2])) for n in range(rounds)]
    share = median(watched / own for own, watched in runs)
    own, watched = (median(seconds) * 1000 for seconds in zip(*runs, strict=True))
    print(f"{target.dialect.engine}: {watched:.0f} ms on {name} of {own:.0f} ms, {share:.1%}")
    return share


def among_many(target, tables, rounds):
    for first in range(0, tables, 200):
        with target.transaction():
            for n in range(first, min(first + 200, tables)):
                target.execute(f"CREATE TABLE t{n} ({COLUMNS})")
    script = "INSERT INTO t{n} (id) VALUES (1); ALTER TABLE t{n} ADD x INT; UPDATE t{n} SET x = 1"
    return [timed(target, script.format(n=n)) for n in range(rounds)]


def within_limits(database, sizes):
    with database.open() as target:
        target.execute(
            "CREATE TABLE big AS SELECT i AS id, i AS amount, md5(i::text) AS note"
            f" FROM generate_series(1, {sizes.rows}) AS series(i)"
        )
        share = share_of(target, "a change of type", RETYPE, sizes.rounds)
        if database.engine == "duckdb":  # there a change of type rewrites only its column
            share = share_of(target, "a rebuild", REBUILD, sizes.rounds)
        seconds = median(watched for _, watched in among_many(target, sizes.tables, sizes.rounds))
        print(f"{database.engine}: {seconds * 1000:.0f} ms among {sizes.tables:,} tables")
    return share < MOST_SHARE and seconds < MOST_SECONDS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--tables", type=int, default=2_000)
    parser.add_argument("--rounds", type=int, default=5)
    sizes = parser.parse_args()
    with TemporaryDirectory() as folder, throwaway_server(free_port()) as server:
        databases = (new_duckdb(Path(folder)), new_postgres(server, Path(folder)))
        passed = [within_limits(database, sizes) for database in databases]
    if not all(passed):
        sys.exit(f"Expected under {MOST_SHARE:.0%}, and under {MOST_SECONDS * 1000:.0f} ms.")


if __name__ == "__main__":
    main()
