"""Comparing two versions of a contract."""

from collections.abc import Iterator
from typing import TypeVar

from msgspec.structs import replace

from dpone_impact_dagster.contracts.contract import (
    LIST_ITEM,
    Contract,
    Field,
    ServiceLevel,
    Table,
    child_path,
    is_yes,
)
from dpone_impact_dagster.contracts.evolution.constraints import (
    LOOSER,
    TIGHTER,
    field_constraints,
    rule_changes,
)
from dpone_impact_dagster.contracts.evolution.differences import RULES, Difference, Element
from dpone_impact_dagster.contracts.evolution.meanings import (
    meaning_changes,
    type_changes,
    wording_changes,
)
from dpone_impact_dagster.contracts.thresholds import value_key
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.model.changes import Change, Hazard, Risk
from dpone_impact_dagster.model.times import read_duration

T = TypeVar("T", Field, Table)

RETIRED = "retired"
_UNSTABLE = "ids are no longer stable across reloads"


def diff_contracts(
    old: Contract, new: Contract | None, *, allow_longer_text: bool = False
) -> tuple[Difference, ...]:
    """Every difference that matters to a reader or a writer. `new=None` is a deleted contract."""
    if new is None or (new.status == RETIRED and old.status != RETIRED):
        what = "its contract is deleted" if new is None else "its contract is retired"
        subjects = [Element(table.name) for table in old.tables] or [Element()]
        return tuple(subject.differs("remove_table", what) for subject in subjects)
    found = list(_contract_changes(old, new))
    for before, after in paired(old.tables, new.tables):
        if before and after:
            found += _moves(old, new, before, after)
            found += _table_changes(before, after)
            found += _fields(Element(before.name), before.fields, after.fields, allow_longer_text)
        elif before:
            found.append(Element(before.name).differs("remove_table", "the table is removed"))
        elif after:
            found.append(Element(after.name).differs("add_table", "the table is added"))
    return tuple(found)


def is_breaking(differences: tuple[Difference, ...]) -> bool:
    return any(difference.verdict == "breaking" for difference in differences)


def as_changes(
    old: Contract,
    new: Contract | None,
    *,
    engine: str = "",
    environment: str = "",
    allow_longer_text: bool = False,
) -> tuple[Change, ...]:
    """The differences as a migration's changes, for the same blast radius, verdict and approval."""
    engine = dialect_for(engine).engine
    changes = []
    for difference in diff_contracts(old, new, allow_longer_text=allow_longer_text):
        if (table := old.table(difference.table or "")) is None or difference.verdict == "safe":
            continue
        hazard = RULES[difference.rule].hazard
        nested = difference.field != difference.column
        if hazard != Hazard.NONE and nested:
            # Lineage follows whole columns, and this one is still there.
            hazard = Hazard.COLUMN_VALUES
        elif hazard == Hazard.COLUMN_VALUES and difference.column is None:
            hazard = Hazard.ROWS
        risks = [Risk.COMPATIBILITY_BREAKING] if difference.verdict == "breaking" else []
        risks += [Risk.DIRECT_RENAME] if difference.rule.startswith("rename_") else []
        changes.append(
            Change(
                kind=difference.rule,
                table=old.location(table, engine, environment),
                summary=difference.message,
                hazard=hazard,
                risks=tuple(risks),
                column=difference.column,
                before=difference.before,
                after=difference.after,
                fails_writers=difference.breaks in ("writers", "both"),
                recommendation=difference.instead,
            )
        )
    return tuple(changes)


def paired(old: tuple[T, ...], new: tuple[T, ...]) -> list[tuple[T | None, T | None]]:
    """Match by id, then by physical name, then by label. What is left was removed or added."""
    partners: dict[str, T] = {}
    free = {item.name: item for item in new}
    for attribute in ("id", "name", "label"):
        candidates = {getattr(item, attribute): item for item in free.values()}
        for item in old:
            key = getattr(item, attribute)
            if key and item.name not in partners and key in candidates:
                partners[item.name] = free.pop(candidates.pop(key).name)
    kept: list[tuple[T | None, T | None]] = [(item, partners.get(item.name)) for item in old]
    return kept + [(None, item) for item in free.values()]


def _contract_changes(old: Contract, new: Contract) -> Iterator[Difference]:
    if old.id != new.id:
        yield Element().goes("change_documentation", "the id", old.id, new.id)
    if old.status != new.status and new.status == "deprecated":
        yield Element().goes("deprecate", "the status", old.status, new.status)
    if is_yes(old.custom.get("stableids")) and not is_yes(new.custom.get("stableids")):
        for table in old.tables:
            yield Element(table.name).differs("change_identity", _UNSTABLE)
    before, after = _service_levels(old), _service_levels(new)
    for key in sorted(before.keys() | after.keys()):
        was, now = before.get(key, []), after.get(key, [])
        periods = [
            [read_duration(s.value, s.unit) or str(s.value) for s in ss] for ss in (was, now)
        ]
        if set(periods[0]) == set(periods[1]):
            continue
        rule = "change_service_level"
        if key[0] == "retention" and was and now:
            kept = (
                read_duration(was[0].value, was[0].unit),
                read_duration(now[0].value, now[0].unit),
            )
            rule = "shorten_retention" if kept[0] and kept[1] and kept[1] < kept[0] else rule
        shown = [", ".join(f"{s.value} {s.unit}".strip() for s in ss) for ss in (was, now)]
        tables = [key[1]] if key[1] or rule != "shorten_retention" else [t.name for t in old.tables]
        for name in tables:
            yield Element(name or None).goes(rule, f"the service level {key[0]}", *shown)


def _service_levels(contract: Contract) -> dict[tuple[str, str, str], list[ServiceLevel]]:
    levels: dict[tuple[str, str, str], list[ServiceLevel]] = {}
    for level in contract.service_levels:
        levels.setdefault((level.name, level.table, level.column), []).append(level)
    return levels


def _moves(old: Contract, new: Contract, before: Table, after: Table) -> Iterator[Difference]:
    subject = Element(before.name)
    if before.name != after.name:
        yield subject.goes("rename_table", "the name", before.name, after.name)
        return
    now = {server.name: server for server in new.servers}
    for server in old.servers:
        if server.name in now and server.engine == now[server.name].engine:
            was = replace(old, servers=(server,)).location(before)
            moved = replace(new, servers=(now[server.name],)).location(after)
            if not was.may_be(moved):
                yield subject.goes("rename_table", f"on {server.name}, the name", was, moved)


def _table_changes(old: Table, new: Table) -> Iterator[Difference]:
    subject = Element(old.name)
    renamed = {a.name: b.name for a, b in paired(old.fields, new.fields) if a and b}

    def now(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(renamed.get(name, name) for name in names)

    if set(now(old.key)) != set(new.key):
        rule = "change_identity" if old.key else TIGHTER
        yield subject.goes(rule, "the primary key", ", ".join(old.key), ", ".join(new.key))
    for rule, what, before, after in (
        ("change_partitioning", "the partition key", old.partition_by, new.partition_by),
        ("change_sort_key", "the sort key", old.sort_key, new.sort_key),
    ):
        if after not in (before, now(before)):
            yield subject.goes(rule, what, ", ".join(before), ", ".join(after))
    was = {str(replace(key, columns=now(key.columns))) for key in old.foreign_keys}
    is_now = {str(key) for key in new.foreign_keys}
    for key in sorted(is_now - was):
        yield subject.differs(TIGHTER, f"gains the foreign key {key}", None, key)
    for key in sorted(was - is_now):
        yield subject.differs(LOOSER, f"loses the foreign key {key}", key)
    yield from rule_changes(subject, old.rules, new.rules)
    grains = old.grain, new.grain
    yield from wording_changes(subject, "change_grain", "grain", grains, old.custom, new.custom)
    words = old.description, new.description
    yield from wording_changes(subject, "change_documentation", "description", words, {}, {})
    if old.physical_type and new.physical_type and old.physical_type != new.physical_type:
        yield subject.goes("change_documentation", "the kind", old.physical_type, new.physical_type)
    yield from _standing(subject, old, new)


def _standing(subject: Element, old: T, new: T) -> Iterator[Difference]:
    if old.label != new.label and old.name == new.name:
        yield subject.goes("change_documentation", "the logical name", old.label, new.label)
    if new.deprecated and not old.deprecated:
        yield subject.differs("deprecate", "is now deprecated")
    if is_yes(old.custom.get("stableids")) and not is_yes(new.custom.get("stableids")):
        yield subject.differs("change_identity", _UNSTABLE)


def _fields(
    parent: Element, old: tuple[Field, ...], new: tuple[Field, ...], allow_longer_text: bool
) -> Iterator[Difference]:
    for before, after in paired(old, new):
        field = before or after
        assert field is not None
        path = child_path(parent.field or "", field.name)
        subject = Element(parent.table, parent.column or field.name, path)
        if before and after:
            yield from field_changes(subject, before, after, allow_longer_text)
        elif field.name == LIST_ITEM:
            rule = "change_documentation" if before else "add_documentation"
            yield subject.differs(
                rule, f"the items are {'no longer' if before else 'now'} described"
            )
            if before:
                yield from _fields(subject, before.children, (), allow_longer_text)
        elif before:
            yield subject.differs("remove_column", "is removed", field.physical_type or None)
        elif field.required and "defaultvalue" not in field.custom:
            yield subject.differs("add_required_column", "is added as required, with no default")
        else:
            yield subject.differs(
                "add_optional_column", "is added", None, field.physical_type or None
            )


def field_changes(
    subject: Element, old: Field, new: Field, allow_longer_text: bool
) -> Iterator[Difference]:
    if old.name != new.name:
        yield subject.goes("rename_column", "the name", old.name, new.name)
    retyped = list(type_changes(subject, old, new, allow_longer_text=allow_longer_text))
    yield from retyped
    yield from meaning_changes(subject, old, new)
    yield from field_constraints(subject, old, new)
    yield from _standing(subject, old, new)
    defaults = [
        value_key(f.custom["defaultvalue"]) if "defaultvalue" in f.custom else None
        for f in (old, new)
    ]
    if defaults[0] != defaults[1]:
        rule = TIGHTER if defaults[1] is None and new.required else "change_default"
        yield subject.goes(rule, "the default", *defaults)
    if old.type.kind == new.type.kind or not any(d.verdict == "breaking" for d in retyped):
        yield from _fields(subject, old.children, new.children, allow_longer_text)
