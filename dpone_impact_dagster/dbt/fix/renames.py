"""What a migration renames in one source table, and how a person would write the new names."""

import re

from msgspec import Struct
from sqlglot import Dialect as Grammar

from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.lineage.names import Name

# DuckDB reserves what PostgreSQL does, and sqlglot lists the words only for the first.
_RESERVED = Grammar.get_or_raise("duckdb").generator_class.RESERVED_KEYWORDS | {"user"}


class Renames(Struct, kw_only=True):
    table: Name
    # Each old name in lower case, to the new one as the catalog will have it.
    columns: dict[str, str] = {}
    new_table: str | None = None
    # The positions of the columns' renames among the migration's changes.
    causes: set[int] = set()


def spelt(name: str, dialect: Dialect) -> str:
    """With quotes only where the name needs them."""
    bare = name.lower() if dialect.case == "upper" else name
    is_plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", bare) and bare.lower() not in _RESERVED
    keeps = dialect.fold_column(bare) == dialect.fold_column(name, quoted=True)
    return bare if is_plain and keeps else dialect.quote(name)


def mentions(text: object, *names: str) -> bool:
    """Whether any of the names stands in the text as a word."""
    pattern = "|".join(map(re.escape, names))
    return bool(names and re.search(rf"(?<![\w$])(?:{pattern})(?![\w$])", str(text), re.IGNORECASE))
