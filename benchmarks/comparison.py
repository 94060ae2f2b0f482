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


def measure(rows):
    """Our seconds, those of the SQL by hand, and our peak memory in kB."""
    with TemporaryDirectory() as folder, new_duckdb(Path(folder)).open() as target:
        target.execute(
            "CREATE TABLE a AS SELECT hash(i) AS id, i % 9973 AS customer_id,"
            f" 'state ' || i % 7 AS status, i % 1000 AS cents FROM range({rows}) t(i)"
        )
        target.execute(
            "CREATE TABLE b AS SELECT * REPLACE (cents + (cents = 1)::INT AS cents) FROM a"
            " WHERE cents <> 2"
        )
        start = time.perf_counter()
        [(gained, lost, *_, differing)] = target.query(BY_HAND)
        by_hand = time.perf_counter() - start
        tracemalloc.start()
        start = time.perf_counter()
        found = Tables(target, TableName("a"), TableName("b")).compare("model")
        ours, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    if (found.rows_gained, found.rows_lost, found.rows_differing) != (gained, lost, differing):
        sys.exit(f"The comparison is wrong: {found}")
    print(f"{rows:>12,} rows: {ours:.2f} s, by hand {by_hand:.2f} s, peak {peak / 1024:.0f} kB")
    return ours, by_hand, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    *_, small_peak = measure(SMALL)
    ours, by_hand, peak = measure(parser.parse_args().rows)
    print(f"time ratio {ours / by_hand:.2f}, memory ratio {peak / small_peak:.2f}")
    sys.exit(ours / by_hand > TIME_LIMIT or peak / small_peak > MEMORY_LIMIT)


if __name__ == "__main__":
    main()
