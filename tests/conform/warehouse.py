"""Raw tables with their contracts, conformed through the command on a real database."""

from datetime import UTC, datetime

from dpone_impact_dagster.changes import read_migration
from dpone_impact_dagster.targets import SqlError
from tests.contracts.documents import column, custom, document
from tests.shop import Shop, write

ID = column("id", "bigint", "integer", primaryKey=True, required=True)


def moment(name, physical, zone=None, **rest):
    options = {"timezone": physical == "timestamptz"} | ({"defaultTimezone": zone} if zone else {})
    return column(name, physical, "timestamp", options, **rest)


def quantity(name, physical, unit, **rest):
    return column(name, physical, **custom(unit=unit), **rest)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def notes(outcome):
    return " ".join(f["message"] for kind in outcome["findings"].values() for f in kind)


_CLICKHOUSE = {
    "timestamp": "Nullable(DateTime64(6, 'UTC'))",
    "timestamptz": "Nullable(DateTime64(6, 'Asia/Tokyo'))",
    "text[]": "Array(String)",
    "bigint[]": "Array(Int64)",
}


class Warehouse(Shop):
    def __init__(self, root, database):
        super().__init__(root / "project", database)
        self.engine, self.versions = database.engine, []
        self.schema("raw")

    def schema(self, name):
        self.db.run(f"CREATE {'DATABASE' if self.engine == 'clickhouse' else 'SCHEMA'} {name}")

    def version(self, *columns, rows=(), table=None, create=True, **entry):
        number = len(self.versions) + 1
        table = table or f"raw.orders_v{number}"
        name = f"orders.v{number}.odcs.yaml"
        write(self.root / name, document(*columns, version=f"{number}.0.0"))
        self.versions.append({"contract": name, "table": table, **entry})
        if create:
            self.create(table, columns)
        self.insert(table, *rows)

    def create(self, table, columns):
        listed = ", ".join(f'"{c["name"]}" {self._type(c)}' for c in columns)
        layout = " ENGINE = MergeTree ORDER BY tuple()" * (self.engine == "clickhouse")
        self.db.run(f"CREATE TABLE {table} ({listed}){layout}")

    def insert(self, table, *rows):
        if rows:
            values = ", ".join(f"({', '.join(map(self._literal, row))})" for row in rows)
            self.db.run(f"INSERT INTO {table} VALUES {values}")

    def conform(self, strategy="new_dataset", target="conformed.orders", name="1_conform", **spec):
        spec = {"strategy": strategy, "target": target, "versions": self.versions, **spec}
        write(self.root / "conform.yaml", spec)
        output = f"migrations/{name}.sql"
        return self.cli("conform", "conform.yaml", "--engine", self.engine, "--output", output)

    def conformed(self, *arguments, name="1_conform", **spec):
        """Generate, approve and apply. Returns the apply's JSON."""
        result = self.conform(*arguments, name=name, **spec)
        assert result.code == 0, result.text
        self.approve(name)
        return self.apply(name)

    def run_unrecorded(self, name="1_conform", first=()):
        """Send a migration straight to the engine. Returns what stopped it, if anything did."""
        with self.db.open() as target:
            for sql in first:
                target.execute(sql)
            for phase in read_migration(self.root / f"migrations/{name}.sql").phases:
                try:
                    for statement in phase.operations:
                        target.execute(statement.sql)
                except SqlError as error:
                    return str(error)
                if found := [row for check in phase.validations for row in target.query(check.sql)]:
                    return str(found)
        return None

    def what_stops(self, name="1_conform"):
        """For a test of the SQL. One engine shows that the gate agrees, as ledgers are slow."""
        if self.engine != "duckdb":
            return self.run_unrecorded(name)
        self.approve(name)
        outcome = self.apply(name)
        return None if outcome["status"] == "applied" else f"{outcome['status']}: {notes(outcome)}"

    def rewrite(self, sql):
        """Have `conform` write the migration V1 in place of this SQL."""
        write(self.root / "direct.sql", sql)
        return self.cli("conform", "direct.sql", "--output", "migrations/V1.sql")

    def read(self, columns, table="conformed.orders", rest=""):
        """With every time in UTC, so that the engines compare."""
        rows = self.db.rows(f"SELECT {columns} FROM {table} {rest} ORDER BY id")
        return [tuple(map(_in_utc, row)) for row in rows]

    def _type(self, entry):
        kind, required = entry["physicalType"], entry.get("required")
        if self.engine != "clickhouse":
            return kind + " NOT NULL" * bool(required)
        return _CLICKHOUSE.get(kind) or (kind if required else f"Nullable({kind})")

    def _literal(self, value):
        if isinstance(value, list):
            return (
                f"{'ARRAY' * (self.engine == 'postgres')}[{', '.join(map(self._literal, value))}]"
            )
        if isinstance(value, datetime) and value.tzinfo and self.engine == "clickhouse":
            return f"toDateTime64('{value:%Y-%m-%d %H:%M:%S.%f}', 6, 'UTC')"
        if value is None or isinstance(value, int):
            return "NULL" if value is None else str(value)
        return "'" + str(value).replace("'", "''") + "'"


def _in_utc(value):
    if not isinstance(value, datetime):
        return value
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def approve_cents_to_dollars(warehouse, table):
    """Write that change as expand and contract, and approve it through `expand`."""
    warehouse.version(
        ID, quantity("cents", "integer", "USD cents", id="a"), rows=[(1, 5)], table=table
    )
    warehouse.version(
        ID, quantity("usd", "decimal(12,2)", "USD", id="a"), table=table, create=False
    )
    assert warehouse.conform("expand_contract", table).code == 0
    warehouse.approve("1_conform", "--through-phase", "expand")
