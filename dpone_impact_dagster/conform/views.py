"""A PostgreSQL migration that takes away the views in its way, and makes them again."""

import re
from collections.abc import Iterator, Sequence

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, find_all_in_scope, traverse_scope

from dpone_impact_dagster.changes.steps import migration_steps
from dpone_impact_dagster.conform.script import SIGNATURE, Script, problems
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.lineage.sql.parsing import parse
from dpone_impact_dagster.lineage.trace.damage import Unfollowed
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.postgres.views import DEFINITION_DIGEST, TiedView

Lost = list[tuple[TableName, str]]


def around_views(
    migration: Migration, views: Sequence[TiedView], dropped: Lost, dialect: Dialect
) -> tuple[str, Lost]:
    """The script, and the columns that views lose because they only passed on a dropped one."""
    steps = migration_steps(migration)
    if len(migration.phases) > 1 or any(step.autocommit or step.validates for step in steps):
        raise _cannot(migration.name, "it has phases or validations, and must be one transaction")
    lost, made = list(dropped), list[str]()
    for view in views:
        select, gone = _without(view, lost, migration.name)
        lost += [(view.name, column) for column in gone]
        made += _create(view, select, gone, dialect)
    script = Script(
        dialect,
        f"Makes the views in the way of {migration.name} again. {SIGNATURE}.",
    )
    script.part("phase check", [])
    script.part("validate", [problems(dialect, (_edited(view, dialect) for view in views))])
    script.part(
        "phase change",
        [
            *(f"DROP {view.kind} {dialect.quote_table(view.name)}" for view in reversed(views)),
            *(step.sql for step in steps if not step.verb),
            *made,
        ],
        "One transaction, so no reader ever finds a view missing.",
    )
    if stored := [view for view in views if view.is_materialized and view.is_populated]:
        script.part(
            "phase refresh",
            [f"REFRESH MATERIALIZED VIEW {dialect.quote_table(view.name)}" for view in stored],
            "Afterwards, so that the table is not locked while they fill.",
        )
    return str(script), lost[len(dropped) :]


def _edited(view: TiedView, dialect: Dialect) -> tuple[str, str]:
    """dbt may have built it anew, and the script would then bring back its older SQL."""
    digest = DEFINITION_DIGEST.format(
        oid=f"to_regclass({dialect.literal(dialect.quote_table(view.name))})"
    )
    problem = f"{view.name} has changed since this was written, so run conform again"
    return problem, f"(SELECT 1) AS one WHERE {digest} IS DISTINCT FROM '{view.digest}'"


def _create(view: TiedView, select: str, gone: Sequence[str], dialect: Dialect) -> Iterator[str]:
    options = f" WITH ({view.options})" if view.options else ""
    empty = "\nWITH NO DATA" if view.is_materialized else ""
    yield f"CREATE {view.kind} {dialect.quote_table(view.name)}{options} AS\n{select}{empty}"
    yield from (sql for sql, column in view.belongings if column not in gone)


def _without(view: TiedView, lost: Lost, migration: str) -> tuple[str, list[str]]:
    """PostgreSQL stores a star as a list of columns, and the lost ones are cut out of that list."""
    if not any(column in view.select for _, column in lost):
        return view.select, []
    try:
        scopes = traverse_scope(parse(view.select, "postgres").tree)
    except Unfollowed as error:
        raise _cannot(migration, f"the SQL of the view {view.name} {error}") from None
    gone: dict[int, list[str]] = {}
    cuts = []

    def lost_by(source: object) -> list[str]:
        if isinstance(source, Scope):
            return gone.get(id(source.expression), [])
        table = TableName(source.name, source.db) if isinstance(source, exp.Table) else None
        return [column for name, column in lost if table and name.may_be(table)]

    for scope in scopes:
        select = scope.expression
        sources = {alias: source for alias, (_, source) in scope.selected_sources.items()}
        for column in find_all_in_scope(select, exp.Column):
            owners = (one for alias, one in sources.items() if column.table in ("", alias))
            if not any(column.name in lost_by(owner) for owner in owners):
                continue
            is_listed = column.parent is select and column.arg_key == "expressions"
            is_by_name = scope.is_root or scope.is_cte or scope.is_derived_table
            if not (is_listed and is_by_name) or select.args.get("distinct") or scope.outer_columns:
                why = f"the view {view.name} computes with {column.name}, so mend that view first"
                raise _cannot(migration, why)
            gone.setdefault(id(select), []).append(column.name)
            cuts.append((column.parts[0].meta["start"], column.this.meta["end"] + 1))
    text = view.select
    for start, end in sorted(cuts, reverse=True):
        text = f"{text[:start]}\0{text[end:]}"
    text = re.sub(r"(,\s*)?\0", "", re.sub(r"\0,\s*", "", text))
    return text, gone.get(id(scopes[-1].expression), [])


def _cannot(migration: str, reason: str) -> Refusal:
    return Refusal(Code.CONFORM_CANNOT_REWRITE.finding(migration=migration, reason=reason))
