"""From a query to its `Definition`: CTEs, set operations and the clauses of each SELECT."""

from collections.abc import Callable, Collection, Iterator
from itertools import zip_longest

from msgspec.structs import replace
from sqlglot import exp

from dpone_impact_dagster.dbt.sql import sources
from dpone_impact_dagster.dbt.sql.definitions import (
    Column,
    Definition,
    Rows,
    Value,
    made_of,
    opaque,
)
from dpone_impact_dagster.dbt.sql.values import Scope, Statement
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.dialects.lexer import tokenize, unquote
from dpone_impact_dagster.lineage.names import family
from dpone_impact_dagster.lineage.sql.parsing import TOO_DEEP, parse
from dpone_impact_dagster.lineage.sql.relations import UNLISTED, UNNAMED
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr
from dpone_impact_dagster.lineage.trace.damage import Unfollowed

# Every clause that is not named here is taken to decide rows, which is the safe side.
_HANDLED_APART = (
    *("this", "expression", "expressions", "with_", "from_", "joins", "laterals", "windows"),
    *("alias", "pivots", "where", "group", "having", "qualify", "distinct", "order", "by_name"),
)
_MAX_COLUMNS = 20_000


class ParsedQuery:
    """Parsed once, and defined against as many sets of tables as are needed."""

    def __init__(self, sql: str, dialect: Dialect) -> None:
        self._dialect = dialect
        self._tree, self._dropped_names, preamble = parse(sql, dialect.engine)
        if preamble:
            raise Unfollowed("is not a single SELECT")
        self._literals = _literal_arguments(sql, dialect)

    def unread(self) -> set[str]:
        """The names and literals in the text that no definition accounts for."""
        # A call that knows its place in the text answers for its own. In sqlglot 28 few do.
        calls = (one for one in self._tree.find_all(exp.Func) if not isinstance(one, exp.Cast))
        placed = {call.meta.get("start") for call in calls}
        loose = (texts for start, texts in self._literals.items() if start not in placed)
        kept = {one.name.lower() for one in self._tree.find_all(exp.Literal, exp.Var)}
        dropped = {text for texts in loose for text in texts if text.lower() not in kept}
        return dropped | self._dropped_names

    def definition(
        self, read: Callable[[list[str]], Definition], inlined: Collection[str]
    ) -> Definition:
        """The CTEs named in `inlined` are copies of other models, and are read as tables."""
        walk = _Walk(read, inlined)
        scope = Scope(Statement(self._dialect, self._literals, walk.query))
        try:
            return walk.query(self._tree, scope)
        except RecursionError:
            raise Unfollowed(TOO_DEEP) from None
        except (AttributeError, LookupError, TypeError, ValueError):
            # sqlglot accepts some broken SQL, and leaves holes in the tree.
            raise Unfollowed("has a form that cannot be followed") from None


class _Walk:
    def __init__(self, read: Callable[[list[str]], Definition], inlined: Collection[str]) -> None:
        self._read, self._inlined = read, inlined

    def query(self, node: Expr, outer: Scope) -> Definition:
        if isinstance(node, exp.Table):
            return sources.table(node, outer, self._read)
        scope = Scope(outer.statement, outer)
        if clause := node.args.get("with_"):
            self._with(clause, scope)
        if isinstance(node, exp.Select):
            return _select(node, scope)
        if isinstance(node, exp.SetOperation):
            scope.row = self._set_operation(node, scope)
        elif isinstance(node, exp.Subquery) and not node.args.get("joins"):
            scope.row = self.query(node.this, scope)
        elif isinstance(node, exp.Values):
            scope.row = opaque(scope.arguments(node, "alias"))
        else:
            raise Unfollowed("has a form that cannot be followed")
        return _sorted_and_cut(node, scope.row, scope)

    def _with(self, clause: Expr, scope: Scope) -> None:
        for cte in clause.expressions:
            name = cte.alias.lower()
            if cte.args.get("scalar") or cte.args.get("key_expressions"):
                raise Unfollowed("has a WITH clause that is no plain query")
            if name in self._inlined:
                continue
            if _reads_itself(cte):
                scope.ctes[name] = self._recursive(cte, scope)
            else:
                scope.ctes[name] = self._cte(cte, cte.this, scope)

    def _cte(self, cte: Expr, body: Expr, scope: Scope) -> Definition:
        return sources.renamed(self.query(body, scope), cte.args["alias"], scope)

    def _recursive(self, cte: Expr, scope: Scope) -> Definition:
        """Any column can feed any other, so each is taken to depend on the whole."""
        anchor = cte.this.unnest()
        while isinstance(anchor, exp.SetOperation):
            anchor = anchor.this.unnest()
        first = self._cte(cte, anchor, scope)

        def standing_for(whole: Value) -> Definition:
            numbered = enumerate(first.columns)
            columns = (replace(c, value=whole.member(str(at))) for at, c in numbered)
            return Definition(tuple(columns), Rows(whole.key))

        scope.ctes[cte.alias.lower()] = standing_for(made_of("itself", [first.whole()]))
        return standing_for(self._cte(cte, cte.this, scope).whole())

    def _set_operation(self, node: Expr, scope: Scope) -> Definition:
        """Without recursion down the left: a union can have a thousand branches."""
        steps = [node]
        while isinstance(inner := steps[-1].this, exp.SetOperation) and not any(
            inner.args.get(key) for key in ("with_", "order", "limit", "offset")
        ):
            steps.append(inner)
        result = self.query(steps[-1].this, scope)
        for step in reversed(steps):
            result = _combined(step, result, self.query(step.expression, scope))
        return result


def _combined(step: Expr, left: Definition, right: Definition) -> Definition:
    by_name, absent = step.args.get("by_name"), made_of("absent")
    if left.stars or right.stars:
        # Positions are not known, so each column depends on all.
        cells = made_of(("branches", by_name), (left.cells(), right.cells()))
        named = (*left.columns, *(right.columns if by_name else ()))
        names = dict.fromkeys((*(column.name for column in named), UNLISTED))
        columns = [Column(name, cells.member(name)) for name in names]
    elif by_name and not (left.nameless or right.nameless):
        columns = [
            Column(
                name, made_of("branches", [s.listed.get(name, [absent])[0] for s in (left, right)])
            )
            for name in left.listed | right.listed
        ]
    else:
        pairs = zip_longest(left.columns, right.columns, fillvalue=Column(UNNAMED, absent))
        columns = [
            Column(a.name, made_of(("branches", by_name), (a.value, b.value))) for a, b in pairs
        ]
    keeps_all = isinstance(step, exp.Union) and not step.args.get("distinct")
    compared = () if keeps_all else (column.value for column in columns)
    operation = made_of((step.key, step.args.get("distinct")), compared, in_any_order=True)
    words = step.key.upper() + ("" if step.args.get("distinct") else " ALL")
    return Definition(tuple(columns), left.rows.then(operation, "the step", words, right.rows))


def _select(node: exp.Select, scope: Scope) -> Definition:
    if any(node.args.get(key) for key in ("match", "into", "exclude", "kind", "connect")):
        raise Unfollowed("has a clause that cannot be followed")
    sources.read_from(node, scope)
    name = scope.statement.name
    aliases = (item for item in node.expressions if isinstance(item, exp.Alias))
    scope.aliases = {name(item.args["alias"]): item.this for item in aliases}
    scope.windows = {one.name.lower(): one for one in node.args.get("windows") or ()}
    rows = scope.row.rows
    scope.computes_over("", rows.key + rows.order, after_select=False)
    if where := node.args.get("where"):
        rows = rows.filtered(scope.terms(where.this))
    rows = _grouped(node, rows, scope)
    aggregated = rows.key + rows.order
    if having := node.args.get("having"):
        scope.computes_over(aggregated, "", after_select=True)
        rows = rows.filtered(scope.terms(having.this))
    scope.computes_over(aggregated, rows.key + rows.order, after_select=False)
    scope.fanout.clear()
    result, fanout = _projected(node, scope), scope.fanout[:]
    scope.computes_over(aggregated, rows.key + rows.order, after_select=True)
    if qualify := node.args.get("qualify"):
        rows = rows.filtered(scope.terms(qualify.this))
    if fanout:
        rows = rows.then(made_of("fanout", fanout, in_any_order=True), "the call", fanout[0].text)
    return _sorted_and_cut(node, replace(result, rows=rows), scope)


def _projected(node: exp.Select, scope: Scope) -> Definition:
    columns: list[Column] = []
    tables: list[Value] = []
    for item in node.expressions:
        if isinstance(item, exp.Star | exp.Column) and item.is_star:
            starred = _starred(item, scope)
            columns += starred.columns
            tables += starred.tables
        elif _is_several_columns(item):
            columns.append(Column(UNLISTED, made_of("columns", [scope.arguments(item)])))
        else:
            columns.append(Column(_output_name(item, scope), scope.item(item)))
    if len(columns) > _MAX_COLUMNS:
        raise Unfollowed(f"selects more than {_MAX_COLUMNS:,} columns")
    return Definition(tuple(columns), scope.row.rows, tuple(tables))


def _is_several_columns(item: Expr) -> bool:
    spreads = isinstance(item, exp.Dot) and item.is_star
    return spreads or isinstance(item, exp.Aliases) or bool(item.find(exp.Columns, exp.Apply))


def _output_name(item: Expr, scope: Scope) -> str:
    if isinstance(item, exp.Alias):
        return scope.statement.name(item.args["alias"])
    names_casts = family(scope.statement.dialect.engine) == "postgres"
    while isinstance(item, exp.Paren) or (names_casts and isinstance(item, exp.Cast)):
        item = item.this
    return scope.statement.name(item) if isinstance(item, exp.Column) else UNNAMED


def _starred(item: Expr, scope: Scope) -> Definition:
    star, source, name = item, scope.row, scope.statement.name
    if isinstance(item, exp.Column):
        star = item.this
        if item.table.lower() not in scope.sources:
            raise Unfollowed("spreads the fields of a struct")
        source = scope.sources[item.table.lower()]
    excluded = star.args.get("except_") or ()
    if star.args.get("ilike") or any(one.args.get("table") for one in excluded):
        raise Unfollowed("has a star that cannot be followed")
    source = source.excluding([name(one) for one in excluded])
    for one in star.args.get("replace") or ():
        replaced = name(one.args["alias"])
        source = source.replacing(replaced, Column(replaced, scope.value(one.this)))
    for one in star.args.get("rename") or ():
        old = name(one.this)
        source = source.replacing(old, Column(name(one.args["alias"]), source.value(old)))
    return source


def _grouped(node: exp.Select, rows: Rows, scope: Scope) -> Rows:
    group = node.args.get("group")
    if not group:
        if not (node.args.get("having") or any(map(_aggregates, node.expressions))):
            return rows
        return rows.then(made_of("one group"), "the grouping", "of all rows into one")
    scope.computes_over("", "", after_select=True)
    output = _projected(node, scope)
    keys = [_key(key, output, scope) for key in group.expressions]
    if group.args.get("all"):
        plain = [item for item in node.expressions if not _aggregates(item)]
        keys += map(scope.item, plain)
    if any(value for key, value in group.args.items() if key not in ("expressions", "all")):
        # ROLLUP and the like: the order of the keys counts, and positions can be anywhere.
        others = scope.arguments(group, "expressions")
        keys = [made_of("grouping sets", [*keys, others, *_by_position(group, output)])]
    return rows.then(made_of("group", keys, in_any_order=True), "the grouping", group)


def _aggregates(item: Expr) -> bool:
    """Whether it has an aggregate of this SELECT's own, and not of a window or a subquery."""
    for node in item.walk(prune=lambda node: isinstance(node, exp.Query)):
        call = node
        while isinstance(call.parent, exp.Filter | exp.IgnoreNulls | exp.RespectNulls):
            call = call.parent
        is_windowed = isinstance(call.parent, exp.Window) and call.arg_key == "this"
        if isinstance(node, exp.AggFunc) and not is_windowed:
            return True
    return False


def _key(key: Expr, output: Definition, scope: Scope) -> Value:
    """An item of GROUP BY, ORDER BY or DISTINCT ON, which can point into the select list."""
    if isinstance(key, exp.Ordered):
        return made_of("sort", [_key(key.this, output, scope), scope.arguments(key, "this")])
    if isinstance(key, exp.Literal) and key.is_int:
        before = output.columns[: int(key.name)]
        if any(column.name == UNLISTED for column in before) or len(before) < int(key.name):
            return made_of(key.name, [output.cells()])
        return before[-1].value
    if isinstance(key, exp.Var | exp.Column) and key.name.lower() == "all":
        return output.cells()
    if isinstance(key, exp.Tuple | exp.Paren | exp.Rollup | exp.Cube | exp.GroupingSets):
        return made_of(key.key, [_key(one, output, scope) for one in key.iter_expressions()])
    return scope.value(key)


def _by_position(clause: Expr, output: Definition) -> Iterator[Value]:
    if any(literal.is_int for literal in clause.find_all(exp.Literal)):
        yield output.cells()


def _sorted_and_cut(node: Expr, result: Definition, scope: Scope) -> Definition:
    rows, order = result.rows, result.rows.order
    clause = node.args.get("order")
    if clause:
        order = made_of("order", [_key(key, result, scope) for key in clause.expressions]).key
    if isinstance(distinct := node.args.get("distinct"), exp.Distinct):
        if on := distinct.args.get("on"):
            step = made_of("distinct on", [_key(on, result, scope)], over=order)
        else:
            left_out = [sorted(star.without) for star in result.stars]
            values = (column.value for column in result.columns)
            step = made_of(("distinct", left_out), values, in_any_order=True)
        rows = rows.then(step, "the step", distinct)
    cuts = [one for one in node.iter_expressions() if one.arg_key not in _HANDLED_APART]
    if clause and clause.find(exp.WithFill):
        cuts.append(clause)
    for cut in cuts:
        # ClickHouse's `LIMIT n BY` can hold positions.
        keys = [_key(key, result, scope) for key in cut.expressions if isinstance(cut, exp.Limit)]
        step = made_of(cut.arg_key, [scope.value(cut), *keys], over=order)
        rows = rows.then(step, "the clause", cut)
    return replace(result, rows=replace(rows, order=order))


def _reads_itself(cte: Expr) -> bool:
    body, name = cte.this.unnest(), cte.alias.lower()
    return isinstance(body, exp.SetOperation) and any(
        table.name.lower() == name and not table.db for table in body.find_all(exp.Table)
    )


def _literal_arguments(sql: str, dialect: Dialect) -> dict[int, list[str]]:
    """By the place where each function's name starts, its arguments that are one literal."""
    tokens = [token for token in tokenize(sql, dialect) if token.kind != "comment"]
    found: dict[int, list[str]] = {}
    calls: list[int] = []
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token.key == "(":
            calls.append(before.start)
        elif token.key == ")" and calls:
            calls.pop()
        elif calls and token.kind in ("string", "number") and _stands_alone(before.key, after.key):
            found.setdefault(calls[-1], []).append(unquote(token, dialect))
    return found


def _stands_alone(before: str, after: str) -> bool:
    return before in ("(", ",") and after in (",", ")")
