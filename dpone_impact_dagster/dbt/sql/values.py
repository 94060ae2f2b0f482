"""From an expression to its `Value`: names are resolved, and spelling is left behind."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce

from msgspec.structs import replace
from sqlglot import exp

from dpone_impact_dagster.dbt.sql.definitions import Definition, Rows, Value, any_of, made_of
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.lineage.sql.expressions import SET_RETURNING
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr

_MIRRORED: dict[type[Expr], type[Expr]] = {exp.GT: exp.LT, exp.GTE: exp.LTE}
_SYMMETRIC = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ)


class Statement:
    """What all the scopes of one query share."""

    def __init__(
        self,
        dialect: Dialect,
        literal_arguments: dict[int, list[str]],
        subquery: Callable[[Expr, "Scope"], Definition],
    ) -> None:
        self.dialect, self.literal_arguments, self.subquery = dialect, literal_arguments, subquery

    def name(self, node: Expr) -> str:
        identifier = node.this if isinstance(node, exp.Column) else node
        return self.dialect.fold_column(identifier.name, quoted=bool(identifier.args.get("quoted")))


class Scope:
    """The names that one SELECT can see."""

    def __init__(self, statement: Statement, outer: "Scope | None" = None) -> None:
        self.statement, self.outer = statement, outer
        self.ctes: dict[str, Definition] = dict(outer.ctes) if outer else {}
        self.sources: dict[str, Definition] = {}
        # All the sources side by side.
        self.row = Definition((), Rows("one row"))
        self.aliases: dict[str, Expr] = {}
        self.windows: dict[str, Expr] = {}
        # The calls met so far that turn one row into several.
        self.fanout: list[Value] = []
        self._aggregated = self._windowed = ""
        self._after_select = False
        self._alias_values: dict[str, Value | None] = {}

    def computes_over(self, aggregated: str, windowed: str, *, after_select: bool) -> None:
        """Say which rows the aggregates and the windows of the next clause see."""
        self._aggregated, self._windowed, self._after_select = aggregated, windowed, after_select
        self._alias_values.clear()

    def terms(self, condition: Expr) -> list[Value]:
        return [self.value(term) for term in _operands(condition, exp.And)]

    def value(self, node: Expr) -> Value:
        while isinstance(node, exp.Paren):
            node = node.this
        if isinstance(node, exp.Column) and not node.is_star:
            return self._column(node)
        return replace(self._computed(node), text=node)

    def item(self, node: Expr) -> Value:
        """An item of the select list. Its own name means nothing within it."""
        if not isinstance(node, exp.Alias):
            return self.value(node)
        name = self.statement.name(node.args["alias"])
        return (self.aliases.get(name) is node.this and self._alias(name)) or self.value(node.this)

    def arguments(self, node: Expr, *skipped: str, over: str = "") -> Value:
        """Any node at all: its type and each of its arguments."""
        label: list[object] = [node.key]
        inputs = []
        for key, argument in sorted(node.args.items()):
            if key in skipped or argument is None or (key == "desc" and not argument):
                continue
            for one in argument if isinstance(argument, list) else [argument]:
                if isinstance(one, Expr):
                    label.append(key)
                    inputs.append(self.value(one))
                else:
                    label.append((key, str(one)))
        return made_of(label, inputs, over=over)

    def _computed(self, node: Expr) -> Value:
        if isinstance(node, exp.And | exp.Or):
            terms = map(self.value, _operands(node, type(node)))
            return made_of(node.key, terms, in_any_order=True)
        if isinstance(node, _SYMMETRIC):
            return made_of(node.key, map(self.value, (node.left, node.right)), in_any_order=True)
        if isinstance(node, exp.LT | exp.LTE | exp.GT | exp.GTE):
            sides = [self.value(node.left), self.value(node.right)]
            mirror = _MIRRORED.get(type(node))
            return made_of(mirror.key, reversed(sides)) if mirror else made_of(node.key, sides)
        if isinstance(node, exp.Identifier):
            return made_of(("name", self.statement.name(node)))
        if isinstance(node, exp.Var):
            return made_of(("word", node.name.upper()))
        if isinstance(node, exp.Query | exp.Table):
            return self.statement.subquery(node, self).whole()
        if isinstance(node, exp.Star | exp.Column | exp.Columns):
            return self._whole_row(node)
        if isinstance(node, exp.Window):
            named = self.windows.get(node.alias.lower())
            parts = [self.arguments(node, "alias"), *([self.value(named)] if named else [])]
            return made_of("window", parts, over=self._windowed)
        if isinstance(node, exp.Cast):
            operand = self.value(node.this)
            value = made_of("cast", [operand, self.arguments(node, "this")])
            spelt = node.to.sql(self.statement.dialect.sqlglot or None)
            return replace(value, cast=(spelt, operand.formula))
        return self._call(node) if isinstance(node, exp.Func) else self.arguments(node)

    def _call(self, node: exp.Func) -> Value:
        if isinstance(node, exp.Anonymous):
            # It may be an aggregate that depends on the order of the rows.
            name, value = node.name.lower(), self.arguments(node, "this", over=self.row.rows.order)
        else:
            over = self._aggregated if isinstance(node, exp.AggFunc) else ""
            name, value = node.sql_name().lower(), self.arguments(node, over=over)
        # sqlglot drops the arguments that it does not expect, such as a time zone.
        written = self.statement.literal_arguments.get(node.meta.get("start", -1), [])
        kept = {one.name.lower() for one in node.find_all(exp.Literal, exp.Var)} if written else ()
        dropped = [text for text in written if text.lower() not in kept]
        value = replace(made_of((name, dropped), [value]), text=node, inputs=value.inputs)
        if isinstance(node, exp.UDTF | exp.GenerateSeries) or SET_RETURNING.fullmatch(name):
            self.fanout.append(value)
        return value

    def _whole_row(self, node: Expr) -> Value:
        if isinstance(node, exp.Star) and isinstance(node.parent, exp.Count):
            return made_of("row")
        table = node.table.lower() if isinstance(node, exp.Column) else ""
        star = node.this if isinstance(node, exp.Column) else node
        return made_of("row", [self.sources.get(table, self.row).cells(), self.arguments(star)])

    def _column(self, node: exp.Column) -> Value:
        spelt = [part.name.lower() for part in node.parts]
        path = [self.statement.name(part) for part in node.parts]
        for depth, scope in enumerate(self._outwards()):
            # `database.schema.table.column.field`: whatever follows the table is the column.
            for at in range(len(path) - 1):
                if source := scope.sources.get(spelt[at]):
                    if at and path[0] in self.row.listed:
                        break
                    return _from_outside(_path_in(source, path[at + 1 :]), depth)
        if len(path) > 1 and ".".join(path) in self.row.listed:
            return self.row.value(".".join(path))
        return reduce(Value.member, path[1:], self._unqualified(path[0]))

    def _unqualified(self, name: str) -> Value:
        alias = self._alias(name)
        # After the select list, engines differ on whether the alias or the column wins.
        alias_may_win = self._after_select or self.statement.dialect.engine == "clickhouse"
        if name in self.row.listed or (alias and self._is_read_by_its_alias(name)):
            column = self.row.value(name)
            return any_of([column, alias]) if alias and alias_may_win else column
        found = [*self.row.unlisted(name), *([alias] if alias else [])]
        for depth, scope in enumerate(self._outwards()):
            if source := scope.sources.get(name.lower()):
                found.append(_from_outside(source.cells(), depth))
            if depth and (name in scope.row.listed or (not found and scope.row.unlisted(name))):
                found.append(_from_outside(scope.row.value(name), depth))
            elif depth and (outer_alias := scope._alias(name)):
                found.append(_from_outside(outer_alias, depth))
        return any_of([*found, *self.row.nameless]) if found else self.row.value(name)

    def _alias(self, name: str) -> Value | None:
        if name in self.aliases and name not in self._alias_values:
            self._alias_values[name] = None
            self._alias_values[name] = self.value(self.aliases[name])
        return self._alias_values.get(name)

    def _is_read_by_its_alias(self, name: str) -> bool:
        """`amount / 100 AS amount` shows that there is such a column, with or without a catalog."""
        columns = self.aliases[name].find_all(exp.Column)
        return any(self.statement.name(column) == name for column in columns)

    def _outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            if scope is self or scope.row.columns or scope.aliases:
                yield scope
            scope = scope.outer


def _path_in(source: Definition, path: Sequence[str]) -> Value:
    if ".".join(path) in source.listed:
        return source.value(".".join(path))
    return reduce(Value.member, path[1:], source.value(path[0]))


def _from_outside(value: Value, depth: int) -> Value:
    return value.through(f"outer {depth}") if depth else value


def _operands(node: Expr, connector: type[Expr]) -> list[Expr]:
    """Without recursion: a generated condition can have a thousand terms."""
    found, pending = [], [node]
    while pending:
        one = pending.pop()
        if isinstance(one, exp.Paren):
            pending.append(one.this)
        elif isinstance(one, connector):
            pending += (one.expression, one.this)
        else:
            found.append(one)
    return found
