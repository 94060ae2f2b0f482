"""Changes of type and of meaning behind a field's stable name."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from dpone_impact_dagster.contracts.contract import UTC, Custom, Field, plain
from dpone_impact_dagster.contracts.evolution.differences import Difference, Element
from dpone_impact_dagster.contracts.thresholds import value_key
from dpone_impact_dagster.contracts.units import same_unit, unit_text
from dpone_impact_dagster.dialects.types import UNSTATED, Kind, ValueType

_VECTOR_OPTIONS = {
    "dimensions": None,
    "elementType": "float32",
    "normalized": False,
    "distanceMetric": None,
    "embeddingModel": None,
    "embeddingModelVersion": None,
}
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
_NULL_MEANINGS = {"na": "notapplicable", "0": "zero"}


def type_changes(
    subject: Element, old: Field, new: Field, *, allow_longer_text: bool
) -> Iterator[Difference]:
    physical = old.physical_type, new.physical_type
    logical = old.logical_type, new.logical_type
    formats = old.options.get("format"), new.options.get("format")
    before, after = _own_type(old, new), _own_type(new, old)
    if all(physical) and before != after:
        longer = allow_longer_text and after.holds_longer_text_than(before)
        yield subject.goes("lengthen_text" if longer else "change_type", "the type", *physical)
    elif all(logical) and logical[0] != logical[1] and not _is_new_word_for_it(old, new):
        yield subject.goes("change_type", "the logical type", *logical)
    elif old.type.is_number and all(formats) and formats[0] != formats[1]:
        yield subject.goes("change_type", "the format", *formats)
    elif not all(physical) and _contradict(old, new):
        yield subject.goes("change_type", "the type", *map(_type_name, (old, new)))
    elif bool(physical[0]) != bool(physical[1]):
        rule = "change_documentation" if physical[0] else "add_documentation"
        yield subject.goes(rule, "the physical type", *physical)
    for name, default in _VECTOR_OPTIONS.items():
        values = old.options.get(name, default), new.options.get(name, default)
        if values[0] is not None and values[0] != values[1]:
            yield subject.goes("change_type", name, *values)


def _own_type(field: Field, other: Field) -> ValueType:
    """Without what is compared elsewhere: the zone's name, and items that both describe."""
    described = field.item and other.item and not field.spells_out_items
    if described and field.type.kind == other.type.kind == Kind.LIST:
        return field.type if other.spells_out_items else replace(field.type, item=None)
    return replace(field.type, zone=None)


def _is_new_word_for_it(old: Field, new: Field) -> bool:
    """ODCS 3.0 had only `date` for timestamps and times."""
    stated = bool(old.physical_type and new.physical_type)
    return stated and {old.logical_type, new.logical_type} == {"date", old.type.kind.value}


def _contradict(old: Field, new: Field) -> bool:
    """For fields of which one or both leave out the physical type."""
    if UNSTATED in (old.type, new.type):
        return False
    if old.logical_type and old.logical_type == new.logical_type:
        # The standard's default format is 32 bits wide.
        formats = [field.options.get("format") for field in (old, new)]
        unstated = not (old.physical_type or new.physical_type) and old.type.is_number
        return unstated and len({str(name or "32")[-2:] for name in formats}) > 1
    return old.type.kind != new.type.kind and not all(
        field.type.is_number and field.logical_type in ("", "number") for field in (old, new)
    )


def _type_name(field: Field) -> str:
    return field.physical_type or f"{field.logical_type} {field.options.get('format', '')}".strip()


def meaning_changes(subject: Element, old: Field, new: Field) -> Iterator[Difference]:
    yield from _declared(subject, "change_unit", "unit", old, new, same_unit)
    if "nullmeaning" in new.custom or not new.required:
        yield from _declared(
            subject, "change_null_meaning", "nullMeaning", old, new, same_null_meaning
        )
    if (old.zone or UTC) != (new.zone or UTC):
        yield subject.goes("change_time_zone", "the zone", old.zone or UTC, new.zone or UTC)
    elif _flagged_zoned(old, new) != _flagged_zoned(new, old):
        states = (
            "zoned" if _flagged_zoned(*pair) else "zoneless" for pair in ((old, new), (new, old))
        )
        yield subject.goes("change_time_zone", "each value", *states)
    elif old.type.zone and new.type.zone and old.type.zone != new.type.zone:
        yield subject.goes("change_time_zone", "the type's zone", old.type.zone, new.type.zone)
    words = old.description, new.description
    yield from wording_changes(
        subject, "change_meaning", "description", words, old.custom, new.custom
    )
    for name, before, after in (
        ("classification", old.classification, new.classification),
        ("transformLogic", old.derivation, new.derivation),
    ):
        if before and before.split() != after.split():
            yield subject.goes("change_documentation", name, before, after)


def _flagged_zoned(field: Field, other: Field) -> bool:
    """A difference in the physical types is a change of type, and reported as one."""
    if "timezone" not in field.options and "timezone" not in other.options:
        return False
    return bool(field.options.get("timezone", field.type.zoned))


def null_meaning(value: object) -> str:
    return _NULL_MEANINGS.get(plain(value), plain(value))


def same_null_meaning(one: object, other: object) -> bool:
    return null_meaning(one) == null_meaning(other)


def _declared(
    subject: Element, rule: str, name: str, old: Field, new: Field, same: Callable[[Any, Any], bool]
) -> Iterator[Difference]:
    """Dropping a declaration breaks too, or two releases could change it unseen."""
    before, after = old.custom.get(plain(name)), new.custom.get(plain(name))
    shown = [None if value is None else unit_text(value) for value in (before, after)]
    if before is None and after is not None:
        yield subject.goes("change_documentation", name, *shown)
    elif before is not None and (after is None or not same(before, after)):
        yield subject.goes(rule, name, *shown)


def wording_changes(
    subject: Element, rule: str, name: str, words: tuple[str, str], old: Custom, new: Custom
) -> Iterator[Difference]:
    versions = meaning_version(old), meaning_version(new)
    before, after = map(_wording, words)
    if all(versions) and versions[0] != versions[1]:
        yield subject.goes(rule, "meaningVersion", *versions)
    elif before == after:
        return
    elif not before:
        yield subject.differs("add_documentation", f"gains a {name}", None, words[1])
    elif all(versions):
        yield subject.differs("add_documentation", f"the {name} has new words only", *words)
    elif not after:
        yield subject.differs("change_documentation", f"loses its {name}", words[0])
    else:
        what = f"the {name} goes from {words[0].strip()!r} to {words[1].strip()!r}"
        yield subject.differs(rule, what, *words)


def meaning_version(custom: Custom) -> str:
    return value_key(custom.get("meaningversion", ""))


def _wording(text: str) -> str:
    """Line breaks, the style of quotes, a closing stop and an opening capital are not words."""
    text = " ".join(text.translate(_TYPOGRAPHY).split()).rstrip(".")
    return text[:1].lower() + text[1:]
