"""Compare two large tables as a rehearsal does, against the SQL that one would write by hand.

python -m benchmarks.comparison [--rows 10000000]

The engine is DuckDB. Our own memory is the peak of Python's allocations, which leaves out DuckDB's.
"""

import argparse
import sys
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

from dpone_impact_dagster.apply.rehearsal.differences import Tables
from dpone_impact_dagster.model.tables import TableName
from tests.engines import new_duckdb

TIME_LIMIT, MEMORY_LIMIT = 2, 1.5
SMALL = 10_000
COLUMNS = ("customer_id", "status", "cents")
BY_HAND = f"""
SELECT count(*) FILTER (a.id IS NULL), count(*) FILTER (b.id IS NULL), sum(a.cents), sum(b.cents),
  {", ".join(f"count(*) FILTER (a.id = b.id AND a.{c} IS DISTINCT FROM b.{c})" for c in COLUMNS)}
FROM a FULL JOIN b ON a.id = b.id
"""
# What the second table loses. With as many rows as before, the comparison takes another path.
LOSSES = {"some rows lost": "cents = 2", "no row lost": "false"}


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def measure(rows, loss):
    """Our CPU seconds, those of the SQL by hand, and our peak memory in bytes."""
    with TemporaryDirectory() as folder, new_duckdb(Path(folder)).open() as target:
        target.execute(
            "CREATE TABLE a AS SELECT hash(i) AS id, i % 9973 AS customer_id,"
            f" 'state ' || i % 7 AS status, i % 1000 AS cents FROM range({rows}) t(i)"
        )
        target.execute(
            "CREATE TABLE b AS SELECT * REPLACE (cents + (cents = 1)::INT AS cents) FROM a"
            f" WHERE NOT ({loss})"
        )
        tracemalloc.start()
        found, ours = timed(lambda: Tables(target, TableName("a"), TableName("b")).compare("model"))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        [(gained, lost, *_, differing)], by_hand = timed(lambda: target.query(BY_HAND))
    if (found.rows_gained, found.rows_lost, found.rows_differing) != (gained, lost, differing):
        sys.exit(f"The comparison is wrong: {found}")
    print(f"{rows:>12,} rows: {ours:.2f} s, by hand {by_hand:.2f} s, peak {peak / 1024:.0f} kB")
    return ours, by_hand, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows, misses = parser.parse_args().rows, False
    for name, loss in LOSSES.items():
        *_, small_peak = measure(SMALL, loss)
        ours, by_hand, peak = measure(rows, loss)
        print(f"{name}: time ratio {ours / by_hand:.2f}, memory ratio {peak / small_peak:.2f}")
        misses |= ours / by_hand > TIME_LIMIT or peak / small_peak > MEMORY_LIMIT
    sys.exit(misses)


if __name__ == "__main__":
    main()
