"""One table has a name in dpone, another in dbt and a third in OpenLineage."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.dialects.names import split_name
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName

# Engines of things that are not tables: a file or topic, and the result of a node with no table.
LOCATION, RESULT = "location", "result"

# Spellings that can name one server. A federating engine's tables can live in any other.
_FAMILIES = {
    spelling: family
    for family, spellings in {
        "postgres": "postgres postgresql redshift greenplum timescaledb alloydb",
        "clickhouse": "clickhouse chdb",
        "duckdb": "duckdb motherduck",
        "snowflake": "snowflake",
        "bigquery": "bigquery",
        "spark": "databricks spark hive glue unitycatalog",
        "mssql": "mssql sqlserver synapse fabric",
        "mysql": "mysql mariadb",
        "oracle": "oracle",
        "": "trino presto athena awsathena dremio",
    }.items()
    for spelling in spellings.split()
}
_STORES = frozenset(
    {"file", "s3", "s3a", "s3n", "gs", "gcs", "hdfs", "dbfs", "abfs", "abfss", "wasb", "wasbs"}
    | {"kafka", "pubsub", "kinesis", "ftp", "sftp", "http", "https"}
)
_WORDS_ONLY = bytes(
    code if code > 127 or chr(code).isalnum() or chr(code) == "_" else ord(" ")
    for code in range(256)
)


class Name(Struct, frozen=True, order=True, gc=False, cache_hash=True):
    """Empty parts are unknown. `exact` means that the letter case is the catalog's own."""

    table: str
    schema: str = ""
    database: str = ""
    engine: str = ""
    server: str = ""
    exact: bool = False

    @property
    def key(self) -> str:
        return self.table.lower()

    def __str__(self) -> str:
        dotted = ".".join(part for part in (self.database, self.schema, self.table) if part)
        return f"{self.engine or 'any'}://{self.server}/{dotted}" if self.server else dotted

    def as_table(self) -> TableName:
        return TableName(self.table, self.schema, self.database)

    def may_be(self, other: "Name") -> bool:
        """Whether the two can name one table. Case and unknown parts never rule it out."""
        if self.engine != other.engine and (
            (self.engine and other.engine) or {self.engine, other.engine} & {LOCATION, RESULT}
        ):
            return False
        return (
            (_covers(self.key, other.key) or _covers(other.key, self.key))
            and _agree(self.server, other.server)
            and (
                (_agree(self.schema, other.schema) and _agree(self.database, other.database))
                or self._skips_schema_of(other)
                or other._skips_schema_of(self)
            )
        )

    def _skips_schema_of(self, other: "Name") -> bool:
        """DuckDB lets `database.table` stand for `database.main.table`."""
        return (
            other.engine == "duckdb"
            and other.schema == "main"
            and not self.database
            and self.schema.lower() == other.database.lower()
        )


def _agree(one: str, other: str) -> bool:
    return one == other or not one or not other or one.lower() == other.lower()


def _covers(pattern: str, key: str) -> bool:
    """A trailing star is a whole schema, or a BigQuery wildcard table."""
    return pattern == key or (pattern.endswith(EVERY_TABLE) and key.startswith(pattern[:-1]))


def family(engine: str) -> str:
    engine = engine.strip().lower()
    return _FAMILIES.get(engine, engine)


def result_of(node_id: str) -> Name:
    return Name(node_id, engine=RESULT)


def built_by(node_id: str) -> TableName:
    """How a change names a dbt model that has no table in production, as an ephemeral one."""
    return TableName(node_id, "dbt")


def words(text: str) -> list[str]:
    """Through bytes, which translate three times as fast: this runs over all of a project's SQL."""
    return text.lower().encode(errors="replace").translate(_WORDS_ONLY).decode().split()


def from_parts(parts: Sequence[str], engine: str, server: str = "", exact: bool = False) -> Name:
    database, schema, table = ("", "", "", *parts)[-3:]
    return Name(table, schema, database, engine, server, exact)


def from_namespace(namespace: str, name: str, *, is_table: bool = False) -> Name:
    """An OpenLineage dataset. `is_table` is for a symlink, whose namespace can be a folder."""
    scheme, has_server, rest = namespace.strip().removeprefix("jdbc:").partition("://")
    scheme = scheme.lower().partition(":")[0]
    if scheme == "arn" and name.startswith("table/"):
        return from_parts(name.split("/")[1:], family("glue"))
    if scheme in _STORES and is_table:
        return from_parts(split_name(name), family("hive"))
    if scheme in _STORES or name.startswith("/"):
        root = re.sub(r"^s3[an]:", "s3:", namespace.rstrip("/"))
        return Name(f"{root}/{name.strip('/')}", engine=LOCATION)
    # A namespace that is free text says nothing of the engine.
    engine = _FAMILIES.get(scheme, scheme if has_server and scheme != "iceberg" else "")
    host = re.split(r"[:/;,]", rest.rpartition("@")[2])[0].lower()
    return from_parts(split_name(name), engine, "" if engine == "duckdb" else host)


def from_text(text: str, engine: str) -> Name:
    """A name that a person wrote: `[engine.][database.]schema.table`, or a URL."""
    if url := re.fullmatch(r"([\w:]+://[^/]*|file|bigquery)/(.+)", text.strip()):
        return from_namespace(url[1], url[2])
    parts = split_name(text)
    first = parts[0].lower() if parts else ""
    if (len(parts) > 2 and first in _FAMILIES) or (len(parts) > 1 and first == engine):
        return from_parts(parts[1:], family(first))
    return from_parts(parts, "")


class Namer:
    """Makes names, and applies the `aliases` setting to each."""

    def __init__(self, engine: str, aliases: Mapping[str, str]) -> None:
        self.engine = dialect_for(engine).engine
        self._aliases: dict[str, list[tuple[Name, Name]]] = {}
        self._patterns: list[tuple[Name, Name]] = []
        for written in sorted(aliases.items()):
            spelt, meant = (from_text(text, self.engine) for text in written)
            if EVERY_TABLE in spelt.table:
                self._patterns.append((spelt, meant))
            else:
                self._aliases.setdefault(spelt.key, []).append((spelt, meant))
        # Of two patterns that fit, the one that says more counts.
        self._patterns.sort(key=lambda pair: -len(pair[0].table))

    def aliased(self, name: Name) -> Name:
        if self._aliases:
            for spelt, meant in self._aliases.get(name.key, ()):
                if _is_spelling(spelt, name):
                    return meant
        for spelt, meant in self._patterns:
            # A replica in the same schema fits the pattern too, and is not renamed again.
            if (stem := _stem(spelt, name)) and not (_stem(meant, name) and _lies_in(spelt, meant)):
                return _filled(meant, stem)
        return name

    def has_own_alias(self, name: Name) -> bool:
        return any(_is_spelling(spelt, name) for spelt, _ in self._aliases.get(name.key, ()))

    def spellings_of(self, name: Name) -> list[Name]:
        """The aliases that lead to this table."""
        pairs = (pair for pairs in self._aliases.values() for pair in pairs)
        return [spelt for spelt, meant in pairs if meant.may_be(name)] + [
            _filled(spelt, stem)
            for spelt, meant in self._patterns
            if replace(meant, table=name.table).may_be(name) and (stem := _star(meant, name))
        ]

    def written(self, text: str) -> Name:
        return self.aliased(from_text(text, self.engine))

    def stored(self, table: TableName, engine: str) -> Name:
        """A name as the engine's catalog spells it."""
        return self.aliased(self.as_spelt(table, engine))

    def as_spelt(self, table: TableName, engine: str) -> Name:
        exact = dialect_for(engine).case != "ignore"
        return Name(table.name, table.schema, table.database, family(engine), "", exact)


def _stem(pattern: Name, name: Name) -> str | None:
    """What the pattern's star stands for in this name, if the name fits it."""
    placed = replace(name, database=name.database or pattern.database)
    return _star(pattern, name) if _is_spelling(pattern, placed) else None


def _star(pattern: Name, name: Name) -> str | None:
    before, star, after = pattern.key.partition(EVERY_TABLE)
    if not star:
        return EVERY_TABLE if name.key == before else None
    if name.key.startswith(before) and name.key.endswith(after):
        return name.table[len(before) : len(name.table) - len(after)]
    return None


def _filled(pattern: Name, stem: str) -> Name:
    before, star, after = pattern.table.partition(EVERY_TABLE)
    if not star:
        return pattern
    # Only a trailing star stands for many tables.
    return replace(pattern, table=before + stem if stem == EVERY_TABLE else before + stem + after)


def _lies_in(wider: Name, narrower: Name) -> bool:
    return wider.key != narrower.key and _stem(wider, narrower) is not None


def _is_spelling(spelt: Name, name: Name) -> bool:
    """The dotted parts must be the same; the engine and the server count only when given."""
    return (
        (spelt.schema.lower(), spelt.database.lower())
        == (name.schema.lower(), name.database.lower())
        and spelt.server in ("", name.server)
        and _agree(spelt.engine, name.engine)
    )
