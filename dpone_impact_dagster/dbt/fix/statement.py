"""One rendered SELECT, parsed, with what is known of the tables that it reads."""

from collections.abc import Sequence

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from dpone_impact_dagster.dbt.fix.edits import Unsafe
from dpone_impact_dagster.dbt.fix.renames import Renames, spelt
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.dialects.names import table_of
from dpone_impact_dagster.lineage import Graph
from dpone_impact_dagster.lineage.names import Name
from dpone_impact_dagster.lineage.nodes import Query
from dpone_impact_dagster.lineage.sql.parsing import parse
from dpone_impact_dagster.lineage.sql.relations import UNLISTED
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr
from dpone_impact_dagster.lineage.trace.damage import Unfollowed

Source = exp.Table | Scope
_STARS_THAT_RENAME = ("duckdb", "snowflake")
_LINE_WIDTH = 60


class Statement:
    """Names in the tree are in lower case. `written` gives each as its author spelt it."""

    def __init__(self, query: Query, graph: Graph, renames: Sequence[Renames]) -> None:
        self.sql, self.dialect = query.sql, dialect_for(query.engine)
        self._query, self._graph, self._renames = query, graph, renames
        try:
            self.tree = parse(query.sql, query.engine).tree
            for name in self.tree.find_all(exp.Identifier):
                name.meta["written"] = name.name
                name.set("this", name.name.lower())
            self.scopes = traverse_scope(self.tree)
            self.tables = [
                source
                for scope in self.scopes
                for source in sources_of(scope).values()
                if isinstance(source, exp.Table)
            ]
        except Unfollowed as error:
            raise Unsafe(f"its SQL {error}") from None
        except SqlglotError:
            raise Unsafe("its SQL has a form that cannot be followed") from None

    def renames_of(self, table: exp.Table) -> Renames | None:
        name = self._name(table)
        return next((r for r in self._renames if name and self._graph.same(r.table, name)), None)

    def columns_of(self, table: exp.Table) -> list[str]:
        """Before the migration. `UNLISTED` stands for those that nothing lists."""
        name, renames = self._name(table), self.renames_of(table)
        columns = list(self._graph.queries.columns(name) if name else ()) or [UNLISTED]
        if renames:
            known = {column.lower() for column in columns}
            missing = [old for old in renames.columns if old not in known]
            # A list that lacks a column which is there is out of date.
            if missing or known & {new.lower() for new in renames.columns.values()}:
                return [UNLISTED, *renames.columns]
        return columns

    def written(self, name: Expr) -> str:
        start, end = span(name)
        return self.sql[start:end]

    @property
    def stars_can_rename(self) -> bool:
        return self.dialect.engine in _STARS_THAT_RENAME

    def renaming_star(self, renamed: dict[str, str]) -> str:
        pairs = ", ".join(self._given_back(old, new) for old, new in renamed.items())
        return f"* {self.keyword('rename')} ({pairs})"

    def column_list(
        self, columns: Sequence[str], renamed: dict[str, str], prefix: str, at: int
    ) -> str:
        """What a star at this position stands for, under the old names."""
        if UNLISTED in columns or "" in columns:
            raise Unsafe("its star needs the table's columns; run `dbt docs generate`")
        items = [
            self._given_back(name, renamed[name.lower()])
            if name.lower() in renamed
            else spelt(name, self.dialect)
            for name in columns
        ]
        line = self.sql[:at].rpartition("\n")[2]
        indent = " " * (len(line) - len(line.lstrip()) + (4 if line.strip() else 0))
        gap = " " if len(", ".join(items)) <= _LINE_WIDTH else f"\n{indent}"
        return f",{gap}{prefix}".join(items)

    def keyword(self, word: str) -> str:
        """In the case that the author writes keywords in."""
        return word.upper() if self.sql.count("SELECT") > self.sql.count("select") else word

    def _given_back(self, old: str, new: str) -> str:
        stored = old.upper() if self.dialect.case == "upper" and old.islower() else old
        return f"{spelt(new, self.dialect)} {self.keyword('as')} {spelt(stored, self.dialect)}"

    def _name(self, table: exp.Table) -> Name | None:
        parts = table.parts
        if not (parts and all(isinstance(part, exp.Identifier) for part in parts)):
            return None
        if inlined := dict(self._query.inlined).get(table.name):
            return inlined
        spellings = [
            self.dialect.fold(
                part.meta.get("written", part.name), quoted=bool(part.args.get("quoted"))
            )
            for part in parts
        ]
        return self._graph.namer.stored(table_of(spellings), self._query.engine)


def sources_of(scope: Scope) -> dict[str, Source]:
    return {name: source for name, (_, source) in scope.selected_sources.items()}


def span(node: Expr) -> tuple[int, int]:
    """Where a name or a star stands in the SQL."""
    if "start" not in node.meta:
        raise Unsafe("its SQL has a form that cannot be followed")
    return node.meta["start"], node.meta["end"] + 1


def visible_from(scope: Scope) -> list[Scope]:
    """The scope, then the outer ones whose columns it can name."""
    chain = [scope]
    while (outer := (last := chain[-1]).parent) and (
        last.is_subquery or last.is_udtf or isinstance(outer.expression, exp.SetOperation)
    ):
        chain.append(outer)
    return chain
