"""A dpone migration pack as a migration, with every id in it computed again."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

import msgspec
from msgspec import Struct

from dpone_impact_dagster.dialects import Dialect, dialect_for, split_script
from dpone_impact_dagster.model.documents import first_repeat
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import fingerprint, short
from dpone_impact_dagster.model.migration import (
    MAIN_PHASE,
    ListedChange,
    Migration,
    Pack,
    Phase,
    Statement,
)
from dpone_impact_dagster.model.tables import TableShape

SCHEMA_VERSION = "dpone.schema_migration_pack.v1"

_HASHED_KEYS = ("target", "strategy", "changes", "blockers", "ddl", "phases", "rollback")
# dpone adds these after it has computed the id. The impact plan's id covers their SQL.
_UNHASHED_PHASES = ("compatibility_views_expand", "compatibility_views_validate")
_REGENERATE = "Generate it again with `dpone schema migration plan`."
_BLOCKER_ADVICE = {
    "physical_design.shadow_required": "Plan it with `--strategy shadow`.",
    "schema_identity.alias_expired": "Finish the rename, or extend the alias's `remove_after`.",
}


class _Target(Struct):
    sink_type: str
    table: str


class _Step(Struct):
    name: str
    sql: str


class _Phase(Struct):
    name: str
    operations: list[_Step] = []
    validations: list[_Step] = []


class _Rollback(Struct):
    supported: bool = False
    ddl: list[str] = []
    supported_until_phase: str | None = None


class _Column(Struct):
    target_type: str
    nullable: bool = True
    position: int | None = None


class _Layout(Struct):
    engine: str | None = None
    order_by: list[str] | str | None = None
    primary_key: list[str] | str | None = None
    partition_by: list[str] | str | None = None
    ttl: str | None = None
    table_settings: dict[str, Any] | None = None


class _Options(Struct):
    storage: dict[str, Any] = {}


class _Table(_Layout):
    columns: dict[str, _Column] = {}
    options: _Options | None = None


class _Projected(Struct):
    column: str
    expression: str


class _Projection(Struct):
    items: list[_Projected] = []


class _Shadow(Struct):
    shadow_table: str | None = None
    projection: _Projection | None = None


class _Pack(Struct):
    pack_id: str
    target: _Target
    desired: _Table
    desired_fingerprint: str
    actual: _Table | None = None
    actual_fingerprint: str | None = None
    strategy: str = "block"
    changes: list[ListedChange] = []
    blockers: list[str] = []
    warnings: list[str] = []
    ddl: list[str] = []
    phases: list[_Phase] = []
    rollback: _Rollback | None = None
    shadow: _Shadow | None = None


def parse_pack(document: Any, name: str, source: object) -> Migration:
    version = document.get("schema_version") if isinstance(document, dict) else None
    if version != SCHEMA_VERSION:
        raise InputError(
            f"{source}: not a dpone migration pack: `schema_version` is {version!r:.80}; "
            f"expected {SCHEMA_VERSION!r}"
        )
    try:
        pack = msgspec.convert(document, _Pack)
        dialect = dialect_for(pack.target.sink_type)
        storage = pack.desired.options.storage if pack.desired.options else {}
        layout = msgspec.convert(storage.get(pack.target.sink_type) or {}, _Layout)
        pack_id, damage = _verify(document, pack)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{source}: not a valid pack: {error}. {_REGENERATE}") from None
    except RecursionError:
        raise InputError(f"{source}: JSON nested too deeply") from None
    if not (dialect.engine and pack.target.table.strip(". ")):
        raise InputError(f"{source}: `target` must name a `sink_type` and a `table`")
    if (repeated := first_repeat(phase.name for phase in pack.phases)) is not None:
        raise InputError(f"{source}: the phase {repeated!r} is given twice. {_REGENERATE}")

    numbers = count(1)
    phases = tuple(
        Phase(
            name=phase.name,
            operations=_statements(phase.operations, dialect, numbers),
            validations=_statements(phase.validations, dialect, numbers),
        )
        for phase in pack.phases or [_Phase(MAIN_PHASE, _steps("ddl", pack.ddl))]
    )
    rollback = pack.rollback if pack.rollback and pack.rollback.supported else _Rollback()
    shadow = pack.shadow or _Shadow()
    summary = document.get("impact_summary")
    hint = summary.get("manifest") if isinstance(summary, dict) else None
    return Migration(
        name=name,
        engine=dialect.engine,
        pack_id=pack_id,
        phases=phases,
        rollback=_statements(_steps("rollback", rollback.ddl), dialect, numbers),
        rollback_until=rollback.supported_until_phase,
        pack=Pack(
            # dpone quotes every name in its SQL.
            table=dialect.parse_table(pack.target.table, exact=True),
            strategy=pack.strategy,
            actual=_shape(pack.actual, pack.actual, dialect) if pack.actual else None,
            desired=_shape(pack.desired, layout, dialect),
            listed_changes=tuple(pack.changes),
            shadow_table=dialect.parse_table(shadow.shadow_table, exact=True)
            if shadow.shadow_table
            else None,
            projection={i.column: i.expression for i in (shadow.projection or _Projection()).items},
            manifest_hint=hint if isinstance(hint, str) else None,
        ),
        blockers=(*damage, *map(_own_blocker, pack.blockers)),
        warnings=tuple(_warnings(pack)),
    )


def _verify(document: dict[str, Any], pack: _Pack) -> tuple[str, list[Finding]]:
    """The id that the content has, and each way in which the pack claims otherwise."""
    content = {key: document.get(key) for key in _HASHED_KEYS}
    damage = []
    for side, code in (("desired", Code.PACK_DESIRED_EDITED), ("actual", Code.PACK_ACTUAL_EDITED)):
        key = f"{side}_fingerprint"
        content[key] = None if document.get(side) is None else fingerprint(document[side])
        if content[key] != document.get(key):
            damage.append(code.finding(advice=_REGENERATE))
    pack_id = fingerprint(content)
    if pack_id != pack.pack_id and pack.phases:
        hashed = [phase for phase in document["phases"] if phase["name"] not in _UNHASHED_PHASES]
        pack_id = fingerprint(content | {"phases": hashed})
    if pack_id != pack.pack_id:
        damage.append(
            Code.PACK_EDITED.finding(
                stated=short(pack.pack_id), found=short(pack_id), advice=_REGENERATE
            )
        )
    return pack_id, damage


def _own_blocker(code: str) -> Finding:
    advice = _BLOCKER_ADVICE.get(code.partition(":")[0], "Correct the manifest and plan it again.")
    return Finding(code, f"dpone blocked this pack with {code}. {advice}")


def _warnings(pack: _Pack) -> Iterator[Finding]:
    for text in dict.fromkeys(pack.warnings):
        yield Code.PACK_WARNING.finding(text=text)
    if pack.phases and pack.ddl:
        yield Code.PACK_DDL_IGNORED.finding()


def _steps(prefix: str, statements: list[str]) -> list[_Step]:
    return [_Step(f"{prefix}_{index}", sql) for index, sql in enumerate(statements, 1)]


def _statements(
    steps: list[_Step], dialect: Dialect, numbers: Iterator[int]
) -> tuple[Statement, ...]:
    """A step that holds several statements becomes several, so that each is judged and recorded."""
    return tuple(
        Statement(
            number=next(numbers),
            name=f"{step.name}.{index + 1}" if index else step.name,
            sql=statement.sql,
        )
        for step in steps
        for index, statement in enumerate(split_script(step.sql, dialect))
    )


def _shape(table: _Table, layout: _Layout, dialect: Dialect) -> TableShape:
    columns = sorted(table.columns.items(), key=lambda item: item[1].position or 0)
    return TableShape(
        columns=tuple(
            dialect.column(
                dialect.fold_column(name, quoted=True), column.target_type, column.nullable
            )
            for name, column in columns
        ),
        engine=layout.engine or None,
        order_by=_keys(layout.order_by),
        primary_key=_keys(layout.primary_key),
        partition_by=", ".join(_keys(layout.partition_by)) or None,
        ttl=layout.ttl or None,
        settings={
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in (layout.table_settings or {}).items()
        },
    )


def _keys(value: list[str] | str | None) -> tuple[str, ...]:
    return (value,) if value and isinstance(value, str) else tuple(value or ())
