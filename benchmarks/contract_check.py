"""Check a large DuckDB table against a contract, and ask the same questions in plain SQL.

python -m benchmarks.contract_check [--rows 10000000] [--rounds 5]
"""

import argparse
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from dpone_impact_dagster.contracts import read_contract
from dpone_impact_dagster.gate.inspection import Inspection
from dpone_impact_dagster.project.contracts import contract_target
from tests.contracts.documents import column, custom, document, enum
from tests.engines import new_duckdb
from tests.shop import Shop, write

LIMIT = 2
NOW = datetime(2024, 7, 31, 0, 30, tzinfo=UTC)
ORDERS = """
CREATE TABLE orders AS
SELECT i AS id, i % 100000 AS customer_id, ['new', 'paid', 'void'][1 + i % 3] AS status,
       (i % 9973)::INTEGER AS amount, 'SKU-' || i % 5000 AS sku,
       TIMESTAMP '2024-07-01' + to_seconds(i * 30 * 86400 // {rows}) AS placed_at
FROM range({rows}) AS t (i)
"""
DIRECT = (
    """SELECT count(*), count(id), count(DISTINCT id), min(placed_at), max(placed_at), avg(amount),
              count(amount), count(*) FILTER (amount < 0),
              count(*) FILTER (status IS NULL OR status NOT IN ('new', 'paid', 'void')),
              count(*) FILTER (NOT regexp_matches(sku, '^SKU-[0-9]+$'))
       FROM orders""",
    "SELECT placed_at::DATE, count(*) FROM orders WHERE placed_at >= '2024-07-23' GROUP BY 1",
    "SELECT count(*) FROM orders ANTI JOIN customers ON customers.id = orders.customer_id",
)
CONTRACT = document(
    column("id", "bigint", primaryKey=True),
    column("customer_id", "bigint", relationships=[{"to": "customers.id"}]),
    column("status", "text", required=True, **enum("new", "paid", "void")),
    column(
        "amount", "int", "integer", {"minimum": 0}, **custom(baseline={"mean": 5, "nullRate": 1})
    ),
    column("sku", "text", "string", {"pattern": "^SKU-[0-9]+$"}),
    column("placed_at", "timestamp", partitioned=True),
    table=custom(baseline={"tolerancePercent": 10}),
    others=[{"name": "customers", "properties": [column("id", "bigint")]}],
    slaProperties=[
        {"property": "latency", "value": 2, "unit": "h", "element": "orders.placed_at"},
        {"property": "timeToRepair", "value": 4, "unit": "h"},
    ],
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        database = new_duckdb(Path(folder))
        database.run(
            ORDERS.format(rows=options.rows),
            "CREATE TABLE customers AS SELECT i AS id FROM range(100000) AS t (i)",
        )
        shop = Shop(Path(folder, "project"), database)
        file = write(shop.root / "orders.odcs.yaml", CONTRACT)

        def checked():
            gate, contract = shop.gate(clock=lambda: NOW), read_contract(file)
            inspection = Inspection(
                contract=contract, target=contract_target(gate.project, contract)
            )
            return gate.contracts.check(inspection)[0]

        def direct():
            with duckdb.connect(database.settings["path"], read_only=True) as connection:
                return [connection.execute(sql).fetchall() for sql in DIRECT]

        checked()  # stores the baseline
        results = checked().results
        if unpassed := [result.message for result in results if result.status != "passed"]:
            sys.exit(f"These should have passed: {unpassed}")
        best = dict.fromkeys((checked, direct), float("inf"))
        for work in [*best] * options.rounds:
            start = time.perf_counter()
            work()
            best[work] = min(best[work], time.perf_counter() - start)
    ratio = best[checked] / best[direct]
    dimensions = len({result.check.dimension for result in results})
    print(f"{len(results)} checks in {dimensions} dimensions on {options.rows:,} rows")
    print(f"contract {best[checked]:.2f} s, direct SQL {best[direct]:.2f} s, ratio {ratio:.2f}")
    sys.exit(ratio > LIMIT)


if __name__ == "__main__":
    main()
