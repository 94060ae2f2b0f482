"""Telling the engine of a folder of migrations, for `init`."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from dpone_impact_dagster.changes import declared_engine, is_migration_file
from dpone_impact_dagster.changes.formats.files import PRISMA_LOCK
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.dialects.registry import KNOWN_ENGINES
from dpone_impact_dagster.model.documents import read_text
from dpone_impact_dagster.model.errors import InputError

# Syntax that only one engine has, and that is unlikely to be somebody's name for a column.
_SIGNS = {
    "clickhouse": r"ENGINE\s*=?\s*\w*(?:MergeTree|Distributed|Kafka)|ON\s+CLUSTER"
    r"|(?:LowCardinality|Nullable|DateTime64|FixedString)\(|(?-i:UInt\d+)\b|MATERIALIZE\s",
    "postgres": r"plpgsql\b|CREATE\s+EXTENSION|INDEX\s+CONCURRENTLY|USING\s+(?:gin|gist|brin)\b"
    r"|(?<=\w\s)(?:JSONB|BIGSERIAL|SERIAL(?=\s+(?:PRIMARY|NOT)\b))\b|NOT\s+VALID\b|DO\s+\$",
    "mysql": r"ENGINE\s*=\s*(?:InnoDB|MyISAM)|AUTO_INCREMENT\b|utf8mb4",
    "duckdb": r"CREATE\s+(?:OR\s+REPLACE\s+)?MACRO|U?HUGEINT\b|read_(?:parquet|csv_auto)\(",
    "snowflake": r"TIMESTAMP_LTZ\b|USE\s+WAREHOUSE|SWAP\s+WITH|TRANSIENT\s+TABLE|COPY\s+GRANTS",
    "bigquery": r"OPTIONS\s*\(\s*description|BIGNUMERIC\b|(?-i:INT64|FLOAT64)\b",
    "databricks": r"USING\s+DELTA\b|ZORDER\s+BY",
    "redshift": r"(?:DISTKEY|SORTKEY|DISTSTYLE)\b",
    "mssql": r"(?<=\n)GO\s*\n|NVARCHAR\(MAX\)|dbo\]?\.|UNIQUEIDENTIFIER\b|sp_rename\b",
}
_COMMENT_OR_STRING = re.compile(r"--[^\n]*|/\*.*?(?:\*/|\Z)|'[^']*'", re.DOTALL)
_TOOLS_OWN = {PRISMA_LOCK: r'provider\s*=\s*"(\w+)"', "meta/_journal.json": r'"dialect":\s*"(\w+)"'}
_MOST_FILES = 200


def engine_of(folder: Path) -> str | None:
    """What its tool says, or else its SQL, or else its name. None if they leave any doubt."""
    for name, pattern in _TOOLS_OWN.items():
        if engine := _engine_in(folder / name, pattern):
            return engine
    votes: Counter[str] = Counter()
    for file in islice(filter(is_migration_file, sorted(folder.rglob("*"))), _MOST_FILES):
        with suppress(InputError):
            votes.update(_engines_of(file))
    if not votes:
        return _known(folder.name) or _known(folder.parent.name)
    (engine, most), *others = votes.most_common()
    return engine if most > 4 * sum(count for _, count in others) else None


def _engine_in(file: Path, pattern: str) -> str | None:
    """The engine that the first group of `pattern` names in a tool's own settings."""
    with suppress(InputError):
        if named := re.search(pattern, read_text(file)):
            return dialect_for({"pg": "postgres"}.get(named[1], named[1])).engine
    return None


def _engines_of(file: Path) -> Iterable[str]:
    if engine := declared_engine(file):
        return [engine]
    sql = _COMMENT_OR_STRING.sub(" ", read_text(file))
    return [name for name, signs in _SIGNS.items() if re.search(rf"(?i)\b(?:{signs})", sql)]


def _known(word: str) -> str | None:
    engine = dialect_for(word).engine
    return engine if engine in KNOWN_ENGINES else None
