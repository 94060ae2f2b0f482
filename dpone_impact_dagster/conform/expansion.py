"""A rename or a drop in two halves: add and backfill now, remove after the deprecation window."""

from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import Struct

from dpone_impact_dagster.conform.column_types import Unconvertible, column_type
from dpone_impact_dagster.conform.conversions import convert, holds_the_same, overridden
from dpone_impact_dagster.conform.layout import successors
from dpone_impact_dagster.conform.script import SIGNATURE, Script, problems
from dpone_impact_dagster.conform.spec import Spec
from dpone_impact_dagster.conform.triggers import Copier
from dpone_impact_dagster.conform.values import Misfit
from dpone_impact_dagster.contracts.contract import Field
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.ids import fingerprint, short
from dpone_impact_dagster.model.tables import TableName

_HANDOVER = (
    "Approve this once every writer fills both columns. Then the new one alone is enough, and "
    "fills the old."
)


class Replacement(Struct, frozen=True, kw_only=True):
    """The new column, and the SQL that gives its value from the old one."""

    name: str
    type: str
    value: str
    required: bool = False
    misfits: tuple[Misfit, ...] = ()
    # Only the name differs, so the old column can be filled from the new one too.
    is_copy: bool = False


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
        f"Retires {names}. {SIGNATURE}.",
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
    notices = [_notice(retirement, dialect, served) for retirement in retirements]
    if replaced and dialect.engine == "postgres":
        _expand_under_triggers(script, replaced, notices, dialect)
    elif not replaced:
        script.part("phase expand", notices)
    else:
        filled = ((_add(o.table, n, dialect), _fill(o.table, n, dialect)) for o, n in replaced)
        script.part("phase expand", [*chain.from_iterable(filled), *notices])
        script.part(
            "phase catch_up",
            [_fill(old.table, new, dialect) for old, new in replaced],
            "Covers the rows that old writers added during the window.",
        )
    if replaced:
        disputes = [problems(dialect, (_disputed(old, new, dialect) for old, new in replaced))]
        script.part("validate", disputes)
        if turns := [_hand_over(o, n, dialect) for o, n in replaced if _is_handed_over(n, dialect)]:
            script.part("phase handover", turns, _HANDOVER)
            script.part("phase recheck", [], "A writer may still have filled only the old column.")
            script.part("validate", disputes)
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
        is_copy=conversion.sql == dialect.quote(old.name) and old.type == new.type,
    )


def _expand_under_triggers(
    script: Script,
    replaced: Sequence[tuple[Retirement, Replacement]],
    notices: Sequence[str],
    dialect: Dialect,
) -> None:
    """Each phase commits before the next, so no lock that a change of shape takes spans a scan."""
    script.part(
        "phase prepare",
        [
            sql
            for old, new in replaced
            for sql in (_add(old.table, new, dialect), *_forward(old, new).create(dialect))
        ],
        "From here on, what is written to the old column reaches the new one.",
    )
    script.part("phase backfill", [_fill(old.table, new, dialect) for old, new in replaced])
    backward = (_backward(old, new).create(dialect) for old, new in replaced if new.is_copy)
    script.part("phase expand", [*chain.from_iterable(backward), *notices])
    proofs = [
        f"ALTER TABLE {dialect.quote_table(old.table)} {clause}"
        for old, new in replaced
        if new.required
        for clause in (
            f"ADD CONSTRAINT {_proof(new)} CHECK ({dialect.quote(new.name)} IS NOT NULL) NOT VALID",
            f"VALIDATE CONSTRAINT {_proof(new)}",
        )
    ]
    script.part("phase catch_up", [])
    if proofs:
        script.part("no transaction", proofs, "With this proof, SET NOT NULL scans nothing.")


def _forward(old: Retirement, new: Replacement) -> Copier:
    conversion = None if new.is_copy else new.value
    return Copier(table=old.table, source=old.column, column=new.name, conversion=conversion)


def _backward(old: Retirement, new: Replacement) -> Copier:
    return Copier(table=old.table, source=new.name, column=old.column, fires_first=True)


def _is_handed_over(new: Replacement, dialect: Dialect) -> bool:
    """ClickHouse refuses two defaults that refer to each other, so they take turns."""
    return new.is_copy and dialect.engine == "clickhouse"


def _hand_over(old: Retirement, new: Replacement, dialect: Dialect) -> str:
    name = dialect.quote(new.name)
    return (
        f"ALTER TABLE {dialect.quote_table(old.table)} MODIFY COLUMN {name} REMOVE DEFAULT,\n"
        f"    MODIFY COLUMN {dialect.quote(old.column)} DEFAULT {name}"
    )


def _proof(new: Replacement) -> str:
    return f"not_null_{short(fingerprint(new.name))[-8:]}"


def _add(table: TableName, new: Replacement, dialect: Dialect) -> str:
    default = f" DEFAULT {new.value}" if dialect.engine == "clickhouse" else ""
    column = f"{dialect.quote(new.name)} {new.type}{default}"
    return f"ALTER TABLE {dialect.quote_table(table)} ADD COLUMN {column}"


def _notice(old: Retirement, dialect: Dialect, served: str) -> str:
    new = old.replacement
    notice = f"Deprecated: use {new.name}." if new else "Deprecated, and to be removed."
    return dialect.comment_on_column(old.table, old.column, f"{notice} {served}".strip())


def _fill(table: TableName, new: Replacement, dialect: Dialect) -> str:
    name = dialect.quote(new.name)
    if dialect.engine == "clickhouse":
        return f"ALTER TABLE {dialect.quote_table(table)} MATERIALIZE COLUMN {name}"
    return dialect.update(table, new.name, new.value, f"{name} IS NULL")


def _disputed(old: Retirement, new: Replacement, dialect: Dialect) -> tuple[str, str]:
    """Only a person can say which is right when a writer has changed one of the two."""
    values = dialect.quote(new.name), new.value
    # As text, because not every type can be compared.
    compared = map(dialect.as_text, values) if "json" in new.type.lower() else values
    differs = " <> ".join(compared)
    if dialect.engine == "postgres":
        # No catch-up has filled it, so this is a write that went round the triggers.
        differs += f" OR ({values[0]} IS NULL AND ({values[1]}) IS NOT NULL)"
    problem = f"{old.column} and {new.name} disagree"
    return problem, f"{dialect.quote_table(old.table)} WHERE {differs}"


def _contract(old: Retirement, dialect: Dialect) -> Iterator[str]:
    alter, new = f"ALTER TABLE {dialect.quote_table(old.table)}", old.replacement
    if new and dialect.engine == "clickhouse":
        if not _is_handed_over(new, dialect):
            yield f"{alter} MODIFY COLUMN {dialect.quote(new.name)} REMOVE DEFAULT"
    elif new and new.required:
        yield f"{alter} ALTER COLUMN {dialect.quote(new.name)} SET NOT NULL"
    if new and dialect.engine == "postgres":
        if new.required:
            yield f"{alter} DROP CONSTRAINT {_proof(new)}"
        yield from _forward(old, new).drop(dialect)
        if new.is_copy:
            yield from _backward(old, new).drop(dialect)
    yield f"{alter} DROP COLUMN {dialect.quote(old.column)}"
