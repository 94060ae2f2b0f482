"""A rename or a drop in two halves: add and backfill now, remove after the deprecation window."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from dpone_impact_dagster.conform.column_types import Unconvertible, column_type
from dpone_impact_dagster.conform.conversions import convert, holds_the_same, overridden
from dpone_impact_dagster.conform.layout import successors
from dpone_impact_dagster.conform.script import Script, problems
from dpone_impact_dagster.conform.spec import Spec
from dpone_impact_dagster.conform.values import Misfit
from dpone_impact_dagster.contracts.contract import Field
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.tables import TableName


class Replacement(Struct, frozen=True, kw_only=True):
    """The new column, and the SQL that gives its value from the old one."""

    name: str
    type: str
    value: str
    required: bool = False
    misfits: tuple[Misfit, ...] = ()


class Retirement(Struct, frozen=True):
    table: TableName
    column: str
    replacement: Replacement | None = None


def expansion_of(spec: Spec) -> list[Retirement]:
    """The columns that the newer of two contracts removes or renames."""
    if len(spec.versions) != 2 or not all(v.source.may_be(spec.target) for v in spec.versions):
        raise InputError(
            f"{spec.source}: expand_contract takes two versions, with the target as their table"
        )
    older, newer = spec.versions
    found, taken = [], {field.name.lower() for field in older.table.fields}
    for old, new in successors(older.table.fields, newer.table.fields):
        try:
            if old and not new:
                found.append(Retirement(spec.target, old.name))
            elif old and new and new.name.lower() not in taken:
                found.append(Retirement(spec.target, old.name, _replacement(spec, old, new)))
            elif old and new and (old.name != new.name or not holds_the_same(old, new)):
                raise Unconvertible(
                    f"the name {new.name} is in use, so both forms cannot stand side by side. "
                    "Give it a new name, or use new_dataset or versioned_records"
                )
        except Unconvertible as reason:
            raise Refusal(
                Code.CONFORM_CANNOT_EXPAND.finding(
                    target=spec.target, column=old and old.name, reason=reason
                )
            ) from None
    if not found:
        raise InputError(f"{spec.source}: {newer.label} renames and removes no column")
    return found


def expand_and_contract(retirements: Sequence[Retirement], dialect: Dialect, served: str) -> str:
    names = ", ".join(f"{r.table}.{r.column}" for r in retirements)
    script = Script(
        dialect,
        f"Retires {names}. Written by `dpone-impact conform`.",
        "Approve it with `--through-phase expand` now, and the rest after the deprecation window.",
    )
    replaced = [(r, r.replacement) for r in retirements if r.replacement]
    misfits = [
        (f"{old.column} {problem}", f"{dialect.quote_table(old.table)} WHERE {condition}")
        for old, new in replaced
        for condition, problem in new.misfits
    ]
    if misfits:
        script.part("phase check", [])
        script.part("validate", [problems(dialect, misfits)])
    script.part("phase expand", [sql for r in retirements for sql in _expand(r, dialect, served)])
    if replaced:
        script.part(
            "phase catch_up",
            [_fill(old.table, new, dialect) for old, new in replaced],
            "Covers the rows that old writers added during the window.",
        )
        script.part("validate", [problems(dialect, (_disputed(*p, dialect) for p in replaced))])
    script.part("phase contract", [sql for r in retirements for sql in _contract(r, dialect)])
    return str(script)


def _replacement(spec: Spec, old: Field, new: Field) -> Replacement:
    dialect = spec.dialect
    if sql := spec.versions[0].expressions.get(new.name):
        conversion = overridden(sql, new, dialect)
    else:
        conversion = convert(dialect.quote(old.name), old, new, dialect)
    missing = [(conversion.is_null, "is NULL, and is required")] if new.required else []
    return Replacement(
        name=new.name,
        type=column_type(new, dialect, nullable=not new.required),
        value=conversion.sql,
        required=new.required,
        misfits=(*conversion.misfits, *missing),
    )


def _expand(old: Retirement, dialect: Dialect, served: str) -> Iterator[str]:
    new, notice = old.replacement, "Deprecated, and to be removed."
    if new:
        default = f" DEFAULT {new.value}" if dialect.engine == "clickhouse" else ""
        column = f"{dialect.quote(new.name)} {new.type}{default}"
        yield f"ALTER TABLE {dialect.quote_table(old.table)} ADD COLUMN {column}"
        yield _fill(old.table, new, dialect)
        notice = f"Deprecated: use {new.name}."
    yield dialect.comment_on_column(old.table, old.column, f"{notice} {served}".strip())


def _fill(table: TableName, new: Replacement, dialect: Dialect) -> str:
    name = dialect.quote(new.name)
    if dialect.engine == "clickhouse":
        return f"ALTER TABLE {dialect.quote_table(table)} MATERIALIZE COLUMN {name}"
    return dialect.update(table, new.name, new.value, f"{name} IS NULL")


def _disputed(old: Retirement, new: Replacement, dialect: Dialect) -> tuple[str, str]:
    """Only a person can say which is right when a writer has changed one of the two."""
    values = dialect.quote(new.name), new.value
    # As text, because not every type can be compared.
    differs = " <> ".join(map(dialect.as_text, values) if "json" in new.type.lower() else values)
    problem = f"{old.column} and {new.name} disagree"
    return problem, f"{dialect.quote_table(old.table)} WHERE {differs}"


def _contract(old: Retirement, dialect: Dialect) -> Iterator[str]:
    alter, new = f"ALTER TABLE {dialect.quote_table(old.table)}", old.replacement
    if new and dialect.engine == "clickhouse":
        yield f"{alter} MODIFY COLUMN {dialect.quote(new.name)} REMOVE DEFAULT"
    elif new and new.required:
        yield f"{alter} ALTER COLUMN {dialect.quote(new.name)} SET NOT NULL"
    yield f"{alter} DROP COLUMN {dialect.quote(old.column)}"
