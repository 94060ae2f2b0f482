"""Every way to mean columns without naming each: stars, their modifiers, patterns, positions."""

import re
from collections.abc import Callable
from fnmatch import translate

from msgspec.structs import replace
from sqlglot import exp

from dpone_impact_dagster.lineage.sql import structs
from dpone_impact_dagster.lineage.sql.relations import UNLISTED, UNNAMED, Field, Relation
from dpone_impact_dagster.lineage.sql.scopes import SELECTS, Scope
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr
from dpone_impact_dagster.lineage.trace.damage import CLEAN, Taint, Unfollowed, union
from dpone_impact_dagster.model.blast_radius import Effect

# Which of these `SIMILAR TO` and `~` become depends on sqlglot's version.
_REGEXES = (exp.SimilarTo, exp.RegexpFullMatch, exp.RegexpLike)
_PATTERNS = (exp.Like, exp.ILike, exp.Glob, *_REGEXES)
_AROUND_A_STAR = (*_PATTERNS, exp.Apply, exp.Not, exp.Column)
_AROUND_A_NAME = (exp.Dot, exp.Paren)
# ClickHouse numbers the members of a tuple.
_PARTS_OF_A_NAME = (exp.Identifier, exp.Literal)
_UNREADABLE = "picks columns by a rule that cannot be evaluated"


def path_of(node: Expr, scope: Scope) -> list[str] | None:
    """The parts of `a.b.c` or `(a).b`, or None if the node is something else."""
    members: list[Expr] = []
    while isinstance(node, _AROUND_A_NAME):
        if isinstance(node, exp.Dot):
            members.insert(0, node.expression)
        node = node.this
    if not isinstance(node, exp.Column):
        return None
    path, get = [], node.args.get
    for part in (get("catalog"), get("db"), get("table"), get("this"), *members):
        if part is not None:
            if not isinstance(part, _PARTS_OF_A_NAME):
                return None
            path.append(scope.walk.spelling(part))
    return path


def is_star(node: Expr) -> bool:
    """Whether the node, as an item of a select list, stands for many columns."""
    if type(node) is exp.Alias:
        return False
    if isinstance(node, _AROUND_A_STAR):
        return is_star(node.this)
    if isinstance(node, exp.Dot):
        return isinstance(node.expression, exp.Star)
    return isinstance(node, exp.Star | exp.Columns)


def expand(node: Expr, scope: Scope) -> Relation:
    if isinstance(node, exp.Columns):
        return _columns(node.this, scope)
    if isinstance(node, exp.Apply):
        applied, taint = expand(node.this, scope), scope.walk.value(node.expression, scope, SELECTS)
        return applied.with_fields(
            replace(one, name=one.name if one.is_wild else UNNAMED).tainted(taint)
            for one in applied.fields
        )
    if isinstance(node, _REGEXES) and not node.args.get("negate"):
        return _similar(expand(node.this, scope), node, scope)
    if isinstance(node, (*_PATTERNS, exp.Not)):
        star = node.this.this if isinstance(node, exp.Not) else node.this
        return _matching(expand(star, scope), _test_of(node), scope)
    if isinstance(node, exp.Column):
        star, shown = node.this, _qualified([part.name for part in node.parts[:-1]], node, scope)
    elif isinstance(node, exp.Dot):
        path = path_of(node.this, scope)
        star = node.expression
        shown = _qualified(path, node, scope) if path else _members(node.this, scope)
    else:
        star, shown = node, scope.row
    scope.walk.trail.starred.update(*(field.gone for field in shown.fields if field.gone))
    return _modified(shown, star, scope) if any(star.args.values()) else shown


def at_position(relation: Relation, number: int, scope: Scope, verb: str) -> Taint:
    if not relation.is_open and len(relation.after) < number <= len(relation.before):
        scope.walk.trail.fail(relation.shifts, f"{verb} column number {number}")
    return scope.walk.trail.note(Effect.CHANGES, relation.at(number - 1), verb, " by position")


def _qualified(path: list[str], node: Expr, scope: Scope) -> Relation:
    if table := next(scope.relations(path), None):
        return table
    taint = scope.column(path, SELECTS, node)
    return Relation(structs.members_at(path, scope) or (Field(UNLISTED, taint),))


def _members(struct: Expr, scope: Scope) -> Relation:
    taint = scope.walk.value(struct, scope, SELECTS)
    return Relation(structs.members_of(struct, scope) or (Field(UNLISTED, taint),))


def _modified(shown: Relation, star: Expr, scope: Scope) -> Relation:
    walk, fields = scope.walk, list(shown.fields)
    if any(
        on for key, on in star.args.items() if key not in ("except_", "replace", "rename", "ilike")
    ):
        raise Unfollowed(_UNREADABLE)

    def positions(name: Expr, verb: str, *, must_exist: bool) -> list[int]:
        path = path_of(name, scope) or [name.name]
        table = next(scope.relations(path[:-1]), shown) if path[1:] else shown
        found = shown.named(".".join(path)) or table.named(path[-1])
        # Where the engine lets it pass, a name in a modifier does not have to exist.
        if must_exist:
            walk.trail.name(found, verb)
        equal = [at for at, field in enumerate(shown.fields) if field in found]
        # Two clean columns of one name are equal, so a qualified name must tell them apart.
        return [at for at in equal if any(shown.fields[at] is one for one in found)] or equal

    strict = walk.family != "clickhouse"
    dropped: set[int] = set()
    for name in star.args.get("except_") or ():
        if name.is_string:
            matches = _regex(name.name).search
            dropped.update(at for at, f in enumerate(fields) if not f.is_wild and matches(f.name))
        else:
            dropped.update(positions(name, "excludes", must_exist=strict))
    for item in star.args.get("replace") or ():
        taint = scope.defining(item.alias, item.this)
        found = positions(item.args.get("alias") or item, "replaces", must_exist=strict)
        for at in found:
            fields[at] = replace(fields[at], values=taint, members=())
        if not found:
            fields.append(Field(item.alias, taint))
    for item in star.args.get("rename") or ():
        found = positions(item.this, "renames", must_exist=walk.family != "duckdb")
        for at in found:
            fields[at] = replace(fields[at], name=item.alias)
            if (old := _former_self(shown, at, item.alias)) is not None:
                dropped.add(old)
                fields[at] = Field(item.alias, fields[at].taint)
                walk.trail.renamed_back |= shown.fields[at].added
        if not found:
            fields.append(Field(item.alias, union(one.taint for one in shown.wild)))
    kept = shown.with_fields(field for at, field in enumerate(fields) if at not in dropped)
    if pattern := star.args.get("ilike"):
        return _matching(kept, _regex(_like(pattern.name), re.IGNORECASE).fullmatch, scope)
    return kept


def _former_self(shown: Relation, at: int, name: str) -> int | None:
    """The position of the column `name`, if the migration renames it to the one at `at`."""
    causes = {mark.cause for mark in shown.fields[at].added if mark.in_place}
    for position, field in enumerate(shown.fields):
        if field.name.lower() == name.lower() and causes & {mark.cause for mark in field.gone}:
            return position
    return None


def _columns(choice: Expr, scope: Scope) -> Relation:
    """`COLUMNS(...)` with a star, a regular expression, a list or a lambda."""
    if is_star(choice):
        return expand(choice, scope)
    if choice.is_string:
        # Without a catalog the spelling of a marked column is not known for sure.
        flags = re.IGNORECASE if scope.row.is_open else re.NOFLAG
        return _matching(scope.row, _regex(choice.name, flags).search, scope)
    if isinstance(choice, exp.Lambda):
        return _matching(scope.row, _test_of(choice.this), scope)
    names = choice.expressions if isinstance(choice, exp.Array) else [choice]
    if not all(name.is_string for name in names):
        raise Unfollowed(_UNREADABLE)
    wanted = {name.name.lower() for name in names}
    for name in wanted:
        scope.walk.trail.name(scope.row.named(name), SELECTS)
    return _matching(scope.row, lambda name: name.lower() in wanted, scope)


def _matching(shown: Relation, test: Callable[[str], object], scope: Scope) -> Relation:
    kept = [
        replace(field, name=UNLISTED) if field.is_wild else field
        for field in shown.fields
        if field.is_wild or test(field.name)
    ]
    result = replace(shown, fields=tuple(kept), stored=False)
    lost = union(field.gone for field in kept)
    if not result.after:
        scope.walk.trail.fail(lost, "has a column pattern that matches nothing else")
    # A rename that takes a column out of the match, or into it, moves the others after all.
    if result.growth and not result.shifts:
        return result.with_fields(
            replace(field, gone=_moving(field.gone), added=_moving(field.added)) for field in kept
        )
    return result


def _similar(shown: Relation, rule: Expr, scope: Scope) -> Relation:
    """DuckDB 1 takes each name that holds a match, and DuckDB 2 only those that match whole."""
    matches_whole = _test_of(rule)
    found = _matching(shown, _regex(rule.expression.name).search, scope)
    if all(field.is_wild or matches_whole(field.name) for field in found.fields):
        return found
    # Nothing is then known of positions.
    return found.with_fields([*found.fields, Field(UNLISTED)])


def _moving(marks: Taint) -> Taint:
    return frozenset(mark._replace(in_place=False) for mark in marks) if marks else CLEAN


def _test_of(rule: Expr) -> Callable[[str], object]:
    """A condition on a column's name, as a function."""
    rule = rule.unnest()
    if isinstance(rule, exp.And | exp.Or):
        tests, combine = [_test_of(rule.left), _test_of(rule.right)], {"and": all, "or": any}
        return lambda name: combine[rule.key](test(name) for test in tests)
    if isinstance(rule, exp.Not):
        test = _test_of(rule.this)
        return lambda name: not test(name)
    texts = rule.expressions if isinstance(rule, exp.In) else [rule.expression]
    if not (texts and all(isinstance(text, exp.Literal) for text in texts)):
        raise Unfollowed(_UNREADABLE)
    if not (isinstance(rule.this, exp.Identifier) or is_star(rule.this)):
        raise Unfollowed(_UNREADABLE)
    spellings: dict[str, Callable[[str], str]] = {
        "like": _like,
        "ilike": _like,
        "glob": translate,
        **dict.fromkeys(("similarto", "regexpfullmatch"), str),
        "regexplike": ".*(?:{}).*".format,
        **dict.fromkeys(("eq", "neq", "in"), re.escape),
    }
    if rule.key not in spellings:
        raise Unfollowed(_UNREADABLE)
    pattern = "|".join(spellings[rule.key](text.name) for text in texts)
    matches = _regex(pattern, re.IGNORECASE if rule.key == "ilike" else re.NOFLAG).fullmatch
    negated = bool(rule.args.get("negate")) or rule.key == "neq"
    return lambda name: bool(matches(name)) is not negated


def _like(pattern: str) -> str:
    return "".join({"%": ".*", "_": "."}.get(char) or re.escape(char) for char in pattern)


def _regex(pattern: str, flags: re.RegexFlag = re.NOFLAG) -> re.Pattern[str]:
    # Python would read a POSIX class, such as [[:digit:]], as something else.
    if "[:" in pattern:
        raise Unfollowed(_UNREADABLE)
    try:
        return re.compile(pattern, flags)
    except re.error:
        raise Unfollowed(_UNREADABLE) from None
