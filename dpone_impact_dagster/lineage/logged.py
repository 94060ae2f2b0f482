"""The tables and columns that a logged query reads, by the names in it.

A log holds thousands of queries, some cut short, and is only advice. So none is parsed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from dpone_impact_dagster.dialects import dialect_for, tokenize, unquote
from dpone_impact_dagster.model.snapshots import TableRead

_BEFORE_A_TABLE = ("FROM", "JOIN", "ONLY", ",", "(")
_BEFORE_A_STAR = ("SELECT", "DISTINCT", ".", ",")


class LoggedReads:
    def __init__(self, tables: Sequence[TableRead], engine: str) -> None:
        self._dialect = dialect_for(engine)
        self._named: dict[str, list[TableRead]] = defaultdict(list)
        for read in tables:
            self._named[read.table.name].append(read)

    def of(self, sql: str) -> Iterator[TableRead]:
        dialect = self._dialect
        tokens = [token for token in tokenize(sql, dialect) if token.kind != "comment"]
        names = [
            dialect.fold(unquote(token, dialect), quoted=token.kind == "name")
            if token.kind in ("word", "name")
            else ""
            for token in tokens
        ]
        starred = any(
            one.key in _BEFORE_A_STAR and star.key == "*" for one, star in pairwise(tokens)
        )
        tables = {}
        for at, name in enumerate(names[1:], 1):
            before = tokens[at - 1].key
            for read in self._named.get(name, ()):
                qualified = before == "." and names[at - 2] == read.table.schema
                if qualified or before in _BEFORE_A_TABLE:
                    tables[read.table] = read.columns
        spelt = set(names)
        for table, columns in tables.items():
            yield TableRead(table, tuple(one for one in columns if starred or one in spelt))
