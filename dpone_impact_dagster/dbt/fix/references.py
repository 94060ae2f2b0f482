"""Mending a query where it names a column: `new as old` in a select list, and `new` elsewhere."""

from collections.abc import Iterator
from itertools import dropwhile

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, find_all_in_scope

from dpone_impact_dagster.dbt.fix.edits import Edit, Unsafe
from dpone_impact_dagster.dbt.fix.renames import spelt
from dpone_impact_dagster.dbt.fix.statement import Source, Statement, sources_of, span, visible_from
from dpone_impact_dagster.dialects import tokenize
from dpone_impact_dagster.lineage.sql.relations import UNLISTED
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr

_COLUMN_WINS = (exp.AggFunc, exp.Where, exp.Join)


class References:
    """With `through_stars`, a CTE that selects a star passes the new name on to its readers."""

    def __init__(self, statement: Statement, *, through_stars: bool) -> None:
        self._statement, self._through_stars = statement, through_stars
        # For each inner query, the columns that it gives under their new names.
        self._passed_on: dict[int, dict[str, str]] = {}

    def edits(self) -> Iterator[Edit]:
        # Inner queries come before those that read them.
        for scope in self._statement.scopes:
            in_sight = [s for outer in visible_from(scope) for s in sources_of(outer).values()]
            renamed = {
                old: new for source in in_sight for old, new in self._renamed(source).items()
            }
            if not renamed or isinstance(scope.expression, exp.SetOperation):
                continue
            if not isinstance(select := scope.expression, exp.Select):
                raise Unsafe("it names the column in a form that cannot be followed")
            for join in select.args.get("joins") or ():
                yield from self._join(join, scope, renamed)
            for column in find_all_in_scope(select, exp.Column):
                yield from self._column(column, scope, renamed)
            for item in select.expressions:
                if item.is_star and not isinstance(select.parent, exp.Exists):
                    yield from self._star(item, scope)

    def _renamed(self, source: Source) -> dict[str, str]:
        if isinstance(source, Scope):
            return self._passed_on.get(id(source.expression), {})
        renames = self._statement.renames_of(source)
        return renames.columns if renames else {}

    def _columns(self, source: Source) -> list[str]:
        """Before the migration."""
        if isinstance(source, exp.Table):
            return self._statement.columns_of(source)
        query = source.expression
        if source.outer_columns or not isinstance(query, exp.Query):
            return list(source.outer_columns) or [UNLISTED]
        if isinstance(query, exp.SetOperation):
            first = (one for one in self._statement.scopes if one.expression is query.this.unnest())
            return next(map(self._columns, first), [UNLISTED])
        names: list[str] = []
        for item in query.selects:
            if item.is_star:
                behind = [c for one in _behind(item, source).values() for c in self._columns(one)]
                names += [name for name in behind if name.lower() not in _excluded(item)]
            else:
                names.append(item.output_name)
        return names

    def _may_have(self, source: Source, name: str) -> bool:
        return not {name, UNLISTED}.isdisjoint(map(str.lower, self._columns(source)))

    def _owner(self, column: exp.Column, scope: Scope) -> tuple[str, Source] | None:
        """The source that a name has meant so far, with the name that it goes by."""
        unsure = False
        for outer in visible_from(scope):
            sources = sources_of(outer)
            if column.table in sources:
                return column.table, sources[column.table]
            if column.table:
                continue
            for alias, source in sources.items():
                if column.name in map(str.lower, self._columns(source)):
                    if unsure:
                        raise Unsafe(f"{column.name} can belong to either of two tables")
                    return alias, source
            unsure |= any(self._may_have(s, "") for s in sources.values())
        return None

    def _column(self, column: exp.Column, scope: Scope, renamed: dict[str, str]) -> Iterator[Edit]:
        name, statement = column.name, self._statement
        is_taken = name in map(str.lower, renamed.values())
        if not (name in renamed or is_taken) or _means_output(column, scope):
            return
        if not (owner := self._owner(column, scope)):
            return
        start, end = span(column.this)
        new = self._renamed(owner[1]).get(name)
        if new is None:
            if not column.table and (is_taken or _joined_by(name, scope)):
                yield Edit(start, start, self._prefix(owner[0], scope))
            return
        self._require_no_rival_alias(column, scope, new)
        text = spelt(new, statement.dialect)
        others = (s for s in sources_of(scope).values() if s is not owner[1])
        if not column.table and any(self._may_have(s, new.lower()) for s in others):
            text = self._prefix(owner[0], scope) + text
        item = column.parent
        if (
            isinstance(item, exp.Alias)
            and item.alias == new.lower()
            and item.parent is scope.expression
        ):
            end = span(item.args["alias"])[1]
        elif _names_an_output(column, scope):
            text += f" {statement.keyword('as')} {statement.written(column.this)}"
        yield Edit(start, end, text)

    def _require_no_rival_alias(self, column: exp.Column, scope: Scope, new: str) -> None:
        """Engines differ on whether a name means a column or an alias of the same query."""
        aliases_win = self._statement.dialect.engine == "clickhouse"
        place = column.find_ancestor(*_COLUMN_WINS, exp.Alias, exp.Select)
        for item in scope.expression.expressions:
            if not isinstance(item, exp.Alias) or item.alias not in (column.name, new.lower()):
                continue
            is_the_column = isinstance(item.this, exp.Column) and item.this.name == column.name
            is_within = any(one is column for one in item.find_all(exp.Column))
            is_clear = not aliases_win and isinstance(place, (*_COLUMN_WINS, exp.Alias))
            if not (column.table or is_the_column or is_within or is_clear):
                raise Unsafe(f"{item.alias} is both a column and an alias")

    def _join(self, join: exp.Join, scope: Scope, renamed: dict[str, str]) -> Iterator[Edit]:
        keys: list[Expr] = join.args.get("using") or []
        if join.method == "NATURAL":
            raise Unsafe("a natural join depends on the columns' names")
        if not any(key.name in renamed for key in keys):
            return
        sources, statement = sources_of(scope), self._statement
        has_star = any(isinstance(item, exp.Star) for item in scope.expression.expressions)
        right = join.alias_or_name
        if has_star or join.side not in ("", "LEFT") or join.method or right not in sources:
            raise Unsafe("it joins USING the column")
        earlier = list(sources)[: list(sources).index(right)]
        conditions = []
        for key in keys:
            left = next((one for one in earlier if self._may_have(sources[one], key.name)), right)
            sides = []
            for alias in (left, right):
                new = self._renamed(sources[alias]).get(key.name)
                name = spelt(new, statement.dialect) if new else statement.written(key)
                sides.append(self._prefix(alias, scope) + name)
            conditions.append(" = ".join(sides))
        tokens = [t for t in tokenize(statement.sql, statement.dialect) if t.kind != "comment"]
        first, last = span(keys[0])[0], span(keys[-1])[1]
        using = max(token.start for token in tokens if token.key == "USING" and token.start < first)
        after = next(dropwhile(lambda token: token.start < last, tokens), None)
        end = after.end if after and "(" in statement.sql[using:first] else last
        both = f" {statement.keyword('and')} ".join(conditions)
        yield Edit(using, end, f"{statement.keyword('on')} {both}")

    def _star(self, item: Expr, scope: Scope) -> Iterator[Edit]:
        statement, behind = self._statement, _behind(item, scope)
        star = item.this if isinstance(item, exp.Column) else item
        shown = {old: new for one in behind.values() for old, new in self._renamed(one).items()}
        shown = {old: new for old, new in shown.items() if old not in _excluded(item)}
        if not shown:
            return
        is_read_by_name = (scope.is_cte or scope.is_derived_table) and not scope.outer_columns
        if self._through_stars and is_read_by_name:
            self._passed_on.setdefault(id(scope.expression), {}).update(shown)
            return
        start, end = span(star)
        if any(star.args.values()):
            raise Unsafe("its star has modifiers")
        if statement.stars_can_rename:
            yield Edit(start, end, statement.renaming_star(shown))
        elif len(behind) == 1:
            [(alias, source)] = behind.items()
            prefix = "" if star is item else self._prefix(alias, scope)
            yield Edit(
                start, end, statement.column_list(self._columns(source), shown, prefix, start)
            )
        else:
            raise Unsafe("its star stands for several tables")

    def _prefix(self, alias: str, scope: Scope) -> str:
        for outer in visible_from(scope):
            if alias in outer.selected_sources:
                node = outer.selected_sources[alias][0]
                holder = node if isinstance(node, exp.Table) else node.parent
                given = holder.args.get("alias") if holder else None
                name = (given or node).this
                if isinstance(name, exp.Identifier):
                    return spelt(self._stored(name), self._statement.dialect) + "."
        raise Unsafe("it reads a subquery that has no name")

    def _stored(self, name: exp.Identifier) -> str:
        return self._statement.dialect.fold(name.meta["written"], quoted=bool(name.quoted))


def _behind(star: Expr, scope: Scope) -> dict[str, Source]:
    sources, table = sources_of(scope), star.text("table")
    return {alias: source for alias, source in sources.items() if table in ("", alias)}


def _excluded(item: Expr) -> set[str]:
    star = item.this if isinstance(item, exp.Column) else item
    return {name.name for name in star.args.get("except_") or ()}


def _joined_by(name: str, scope: Scope) -> bool:
    joins = scope.expression.args.get("joins") or ()
    return any(key.name == name for join in joins for key in join.args.get("using") or ())


def _means_output(column: exp.Column, scope: Scope) -> bool:
    """A bare name in ORDER BY is the select list's, in every engine."""
    ordered, select = column.parent, scope.expression
    return (
        not column.table
        and isinstance(ordered, exp.Ordered)
        and ordered.parent is select.args.get("order")
        and column.name in (item.output_name for item in select.expressions)
    )


def _names_an_output(column: exp.Column, scope: Scope) -> bool:
    """Whether it is an item of a select list, whose names somebody can read."""
    item: Expr = column
    while item.parent is not None and item.parent is not scope.expression:
        item = item.parent
    if item.arg_key != "expressions" or isinstance(item, exp.Alias) or item.is_star:
        return False
    if scope.is_subquery and not scope.expression.args.get("order"):
        return False
    if item is not column and not scope.is_subquery:
        raise Unsafe("an expression with no alias takes its name from the column")
    return item is column
