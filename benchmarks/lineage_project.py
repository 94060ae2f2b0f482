"""The dbt artifacts of a generated DuckDB project, for `lineage.py`.

Each team has two sources and forty models. Every team's first mart joins the shared `calendar`,
and every mart carries `calendar.fiscal_week` along, so a change to it reaches nearly all models.
"""

import json
import random
from pathlib import Path
from typing import NamedTuple

TEAM_SIZE = 40
FACTS = [f"fact_{number}" for number in range(12)]
SHAPES = (
    "select l.id, l.fiscal_week, {mixed}\nfrom l\nleft join r on r.id = l.id",
    "select l.id, l.fiscal_week, {mixed}\nfrom l\njoin r using (id)\nwhere r.fact_0 > 0",
    "select id, max(fiscal_week) as fiscal_week, {summed}\nfrom l\ngroup by id",
    "select id, fiscal_week, {ranked}\nfrom l",
    "select * from l\nunion all\nselect * from r",
)


class Table(NamedTuple):
    name: str
    columns: list[str]
    parents: tuple["Table", ...] = ()
    sql: str = ""

    @property
    def schema(self) -> str:
        return "marts" if self.parents else "raw"

    @property
    def id(self) -> str:
        return f"model.bench.{self.name}" if self.parents else f"source.bench.raw.{self.name}"

    @property
    def relation(self) -> str:
        return f'"lake"."{self.schema}"."{self.name}"'


def mart(name: str, left: Table, right: Table, shape: str, rng: random.Random) -> Table:
    def each(expression: str) -> str:
        picks = ((rng.choice(FACTS), rng.choice(FACTS), fact) for fact in FACTS)
        return ",".join(f"\n    {expression.format(a, b)} as {fact}" for a, b, fact in picks)

    body = shape.format(
        mixed=each("coalesce(l.{}, r.{})"),
        summed=each("sum({} * {})"),
        ranked=each("sum({}) over (partition by id order by {})"),
    )
    sql = (
        f"with l as (select * from {left.relation}),\nr as (select * from {right.relation}),\n"
        f"final as (\n{body}\n)\nselect * from final"
    )
    return Table(name, ["id", "fiscal_week", *FACTS], (left, right), sql)


def tables(models: int) -> list[Table]:
    rng = random.Random(0)
    calendar = Table("calendar", ["id", "fiscal_week", *FACTS])
    found = [calendar]
    for team in range(models // TEAM_SIZE):
        sources = [Table(f"{kind}_{team}", ["id", *FACTS]) for kind in ("events", "accounts")]
        marts = [mart(f"by_week_{one.name}", calendar, one, SHAPES[0], rng) for one in sources]
        while len(marts) < TEAM_SIZE:
            name = f"mart_{team}_{len(marts)}"
            marts.append(mart(name, *rng.sample(marts, 2), rng.choice(SHAPES), rng))
        found += sources + marts
    return found


def manifest_entry(table: Table, padding: str) -> dict[str, object]:
    entry = {
        "unique_id": table.id,
        "resource_type": table.id.partition(".")[0],
        "package_name": "bench",
        "name": table.name,
        "database": "lake",
        "schema": table.schema,
        "relation_name": table.relation,
        "path": f"{table.name}.sql",
        "original_file_path": f"models/{table.name}.sql",
        "fqn": ["bench", table.name],
        "description": padding,
        "columns": {},
        "config": {"enabled": True, "materialized": "table"},
    }
    if not table.parents:
        return entry | {"identifier": table.name, "source_name": "raw"}
    return entry | {
        "alias": table.name,
        "language": "sql",
        "raw_code": table.sql,
        "compiled_code": table.sql,
        "depends_on": {"nodes": [parent.id for parent in table.parents], "macros": []},
    }


def catalog_entry(table: Table) -> dict[str, object]:
    place = {"type": "BASE TABLE", "database": "lake", "schema": table.schema, "name": table.name}
    columns = {
        name: {"name": name, "type": "BIGINT", "index": index}
        for index, name in enumerate(table.columns, 1)
    }
    return {"unique_id": table.id, "metadata": place, "columns": columns}


def write(folder: Path, models: int, description_bytes: int = 0) -> None:
    everything, padding = tables(models), "x" * description_bytes
    sections = {
        "nodes": [table for table in everything if table.parents],
        "sources": [table for table in everything if not table.parents],
    }
    children: dict[str, list[str]] = {table.id: [] for table in everything}
    for table in everything:
        for parent in table.parents:
            children[parent.id].append(table.id)
    manifest = {
        "metadata": {"adapter_type": "duckdb", "dbt_version": "1.11.0", "project_name": "bench"},
        "parent_map": {table.id: [parent.id for parent in table.parents] for table in everything},
        "child_map": children,
        **{key: {t.id: manifest_entry(t, padding) for t in part} for key, part in sections.items()},
    }
    catalog = {key: {t.id: catalog_entry(t) for t in part} for key, part in sections.items()}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "catalog.json").write_text(json.dumps(catalog))


if __name__ == "__main__":
    import sys

    write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
