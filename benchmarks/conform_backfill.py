"""Backfill a small and a large table, and compare the peak memory of the process that applies.

python -m benchmarks.conform_backfill [--rows 10000000]

It uses PostgreSQL, because an embedded engine's own memory would count as ours.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from dpone_impact_dagster.targets.postgres.cluster import throwaway_server
from tests.conform.warehouse import ID, Warehouse, moment, quantity
from tests.engines import free_port, new_postgres

LIMIT = 1.1
SMALL = 10_000
# A child's `ru_maxrss` starts at its parent's, and `VmHWM` does not.
APPLY = """
import re, sys
from dpone_impact_dagster.cli.app import run
code = run(["apply", "1_conform", "--execute"])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
sys.exit(code)
"""


def backfill(server, rows):
    """The seconds that the apply took, and its peak memory in MB."""
    with TemporaryDirectory() as folder:
        warehouse = Warehouse(Path(folder), new_postgres(server, Path(folder)))
        berlin, utc = moment("at", "timestamp", "Europe/Berlin"), moment("at", "timestamptz", "UTC")
        warehouse.version(ID, berlin, quantity("amount", "bigint", "USD cents"))
        warehouse.version(ID, utc, quantity("amount", "decimal(18,2)", "USD"))
        warehouse.db.run(
            "INSERT INTO raw.orders_v1 SELECT i, TIMESTAMP '2024-01-01' + i * INTERVAL '3 s', i"
            f" FROM generate_series(1, {rows}) AS i",
            "ANALYZE",
        )
        warehouse.conform()
        start = time.perf_counter()
        command = [sys.executable, "-c", APPLY]
        output = subprocess.check_output(command, cwd=warehouse.root, stderr=subprocess.STDOUT)
        seconds = time.perf_counter() - start
        [found] = warehouse.db.rows("SELECT count(*), sum(amount) * 100 FROM conformed.orders")
    if found != (rows, rows * (rows + 1) // 2):
        sys.exit(f"The conformed table is wrong: {found}")
    return seconds, int(output.split()[-1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    peaks = []
    with throwaway_server(free_port()) as server:
        for rows in (SMALL, parser.parse_args().rows):
            seconds, peak = backfill(server, rows)
            peaks.append(peak)
            print(f"{rows:>12,} rows: {seconds:6.1f} s, peak memory {peak:.1f} MB", flush=True)
    print(f"memory ratio {peaks[1] / peaks[0]:.2f}")
    sys.exit(peaks[1] / peaks[0] > LIMIT)


if __name__ == "__main__":
    main()
