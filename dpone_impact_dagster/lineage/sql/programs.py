"""SQL that is more than one SELECT: a function's body, and the hooks around a dbt model."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from dpone_impact_dagster.lineage.names import words
from dpone_impact_dagster.lineage.nodes import Hook, Program, Query
from dpone_impact_dagster.lineage.sql.flow import Flow
from dpone_impact_dagster.lineage.sql.parsing import Parsed
from dpone_impact_dagster.lineage.sql.procedural import (
    Declared,
    Maintained,
    Named,
    Piece,
    Sql,
    pieces_of,
)
from dpone_impact_dagster.lineage.sql.relations import Field, Relation
from dpone_impact_dagster.lineage.sql.scopes import Scope, Source
from dpone_impact_dagster.lineage.trace.damage import CLEAN, Taint, Unfollowed, union

Parse = Callable[[str, str], Parsed]

_CHANGES_ROWS = re.compile(
    rf"\b(insert\s+into|update|delete\s+from|merge\s+into)\s+{Hook.THIS}\b", re.IGNORECASE
)


def follow(flow: Flow, query: Query, parse: Parse) -> Relation:
    """A program has no columns: all that it needs decides the rows of whoever calls it."""
    if query.program:
        return Relation(rows=_program(_Run(flow, query.sql, parse), query.program))
    result = flow.result(parse(query.sql, query.engine))
    if not query.hooks:
        return result
    built = Relation(result.fields, layout=result.layout, stored=True)
    rows = union(_hook(_Run(flow, hook.sql, parse), hook, built) for hook in query.hooks)
    return replace(result, rows=result.rows | rows)


def _program(run: "_Run", program: Program) -> Taint:
    if program.language not in ("sql", "plpgsql"):
        raise Unfollowed(f"is written in {program.language}")
    run.scope.row = Relation(tuple(map(Field, program.variables)))
    for name, table in program.records:
        run.bind(name, run.flow.read(table))
    return run.all()


def _hook(run: "_Run", hook: Hook, built: Relation) -> Taint:
    """One that cannot be read must not hide what is known of the model itself."""
    tables = {alias: run.flow.read(table) for alias, table in hook.tables}
    run.scope.ctes = {Hook.THIS: built, **tables}
    if hook.is_rendered:
        try:
            taint = run.all()
        except Unfollowed:
            pass
        else:
            return taint if _CHANGES_ROWS.search(hook.sql) else CLEAN
    spelt = set(words(hook.sql))
    lost = union(field.gone for field in built.fields if field.name.lower() in spelt)
    marks = lost.union(*(table.taint for table in tables.values()))
    run.flow.trail.doubt(marks, "has a hook that cannot be followed")
    return CLEAN


class _Run:
    def __init__(self, flow: Flow, body: str, parse: Parse) -> None:
        self.flow, self.scope = flow, Scope(flow)
        self._body, self._parse = body, parse
        # Only a variable that stands before a dot is used as a record.
        self._dotted = {name.lower() for name in re.findall(r'(\w+)"?\s*\.', body)}

    def all(self) -> Taint:
        return union(map(self._piece, pieces_of(self._body, self.flow.dialect)))

    def bind(self, name: str, relation: Relation) -> None:
        others = [source for source in self.scope.sources if not source.answers_to([name])]
        self.scope.sources = [*others, Source((name.lower(),), relation)]

    def _piece(self, piece: Piece) -> Taint:
        flow, scope = self.flow, self.scope
        match piece:
            case Sql(text, into):
                result = flow.statement(self._parse(text, flow.dialect.engine), scope)
                if into:
                    self.bind(into, result)
                    if into.lower() in self._dotted:
                        return result.rows
                return result.rows | flow.trail.touch(result.fields, "selects")
            case Named(path):
                record = next(scope.relations(path[:1]), Relation())
                if path[1:]:
                    return flow.trail.name(record.find(path[1:]) or record.wild, "uses")
                return flow.trail.touch(record.fields, "uses whole rows with")
            case Maintained(table, names) if table:
                relation = self._relation(table)
                return union(flow.trail.name(relation.named(name), "names") for name in names)
            case Declared(name, like) if like and name.lower() in self._dotted:
                self.bind(name, self._relation(like))
            case Declared(name):
                scope.row = scope.row.with_fields([*scope.row.fields, Field(name)])
        return CLEAN

    def _relation(self, path: tuple[str, ...]) -> Relation:
        known = next(self.scope.relations(path), None) or self.scope.ctes.get(path[0])
        return known if known and not path[1:] else self.flow.table(path)
