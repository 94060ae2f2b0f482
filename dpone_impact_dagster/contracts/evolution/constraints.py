"""Whether a field's or a table's constraints have become tighter or looser."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from math import ceil, floor
from typing import Any

from dpone_impact_dagster.contracts.contract import ADVISORY, Field, Rule, Threshold
from dpone_impact_dagster.contracts.evolution.differences import Difference, Element
from dpone_impact_dagster.contracts.thresholds import (
    NONE_AT_ALL,
    accepts_all_of,
    as_number,
    value_key,
)
from dpone_impact_dagster.dialects.types import Kind

TIGHTER, LOOSER = "tighten_constraint", "loosen_constraint"

_LOWER_COUNTS = ("minLength", "minItems", "minProperties")
_UPPER_COUNTS = ("maxLength", "maxItems", "maxProperties")


def field_constraints(subject: Element, old: Field, new: Field) -> Iterator[Difference]:
    for name, before, after in (
        ("required", old.required, new.required),
        ("unique", old.unique, new.unique),
        ("uniqueItems", bool(old.options.get("uniqueItems")), bool(new.options.get("uniqueItems"))),
    ):
        if before != after:
            yield subject.goes(TIGHTER if after else LOOSER, name, *map(value_key, (before, after)))
    yield from _nullable_wrapper(subject, old, new)
    yield from _allowed_values(subject, old, new)
    yield from _bounds(subject, old, new)
    yield from _options(subject, old, new)
    yield from rule_changes(subject, _rules(old, new), _rules(new, old), _promised(old))


def _nullable_wrapper(subject: Element, old: Field, new: Field) -> Iterator[Difference]:
    before, after = ("nullable(" in field.physical_type.lower() for field in (old, new))
    if before != after and old.physical_type and new.physical_type and old.required == new.required:
        rule = LOOSER if after else TIGHTER
        yield subject.goes(rule, "the type", old.physical_type, new.physical_type)


def _allowed_values(subject: Element, old: Field, new: Field) -> Iterator[Difference]:
    widened = "widen_open_enum" if old.enum_open else "widen_closed_enum"
    before, after = ([value_key(value) for value in f.allowed or ()] for f in (old, new))
    shown = ", ".join(before), ", ".join(after)
    if old.allowed is None:
        if new.allowed is not None:
            rule = "add_documentation" if new.enum_open else TIGHTER
            yield subject.differs(rule, f"the values are now listed: {shown[1]}", None, shown[1])
        return
    if new.allowed is None:
        yield subject.differs(widened, "any value is now allowed", shown[0])
        return
    if removed := sorted(set(before) - set(after)):
        yield subject.differs("narrow_enum", f"no longer allows {', '.join(removed)}", *shown)
    if added := sorted(set(after) - set(before)):
        kind = "an open" if old.enum_open else "a closed"
        yield subject.differs(widened, f"adds {', '.join(added)} to {kind} enum", *shown)
    if old.enum_open != new.enum_open:
        states = ("open" if field.enum_open else "closed" for field in (old, new))
        yield subject.goes(LOOSER if new.enum_open else TIGHTER, "the enum", *states)
    for value in sorted(old.enum.keys() & new.enum.keys()):
        if old.enum[value] and new.enum[value] not in ("", old.enum[value]):
            what = f"the note on {value}"
            yield subject.goes("change_documentation", what, old.enum[value], new.enum[value])


def _bounds(subject: Element, old: Field, new: Field) -> Iterator[Difference]:
    for names, inward in (
        (("minimum", "exclusiveMinimum"), 1),
        (("maximum", "exclusiveMaximum"), -1),
    ):
        before, after = _bound(old, names, inward), _bound(new, names, inward)
        if before == after:
            continue
        # Bounds that cannot be ordered count as tighter.
        looser = after is None or (before is not None and after[0] < before[0])
        looser = looser or bool(before and after and after[0] == before[0] and after[1] < before[1])
        shown = (
            ", ".join(f"{name} {f.options[name]}" for name in names if name in f.options) or None
            for f in (old, new)
        )
        yield subject.goes(LOOSER if looser else TIGHTER, "the bound", *shown)


def _bound(field: Field, names: tuple[str, str], inward: int) -> tuple[Decimal, bool, str] | None:
    """A bound as a key that grows as it gets tighter."""
    bounds = []
    for name, exclusive in zip(names, (False, True), strict=True):
        if name not in field.options:
            continue
        position = _position(field.options[name])
        if position is None:
            return Decimal(0), False, str(field.options[name])
        position *= inward
        if field.type.kind == Kind.INTEGER:
            position = Decimal(floor(position) + 1 if exclusive else ceil(position))
        bounds.append((position, exclusive and field.type.kind != Kind.INTEGER, ""))
    return max(bounds, default=None)


def _position(value: object) -> Decimal | None:
    if (number := as_number(value)) is not None:
        return number
    for text in (str(value), f"1970-01-01 {value}"):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            continue
        return Decimal(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    return None


def _options(subject: Element, old: Field, new: Field) -> Iterator[Difference]:
    for name in (*_LOWER_COUNTS, *_UPPER_COUNTS, "multipleOf", "required", "format"):
        before, after = (_option(field, name) for field in (old, new))
        if before != after and not (name == "format" and old.type.is_number):
            looser = after is None or (before is not None and _is_looser(name, before, after))
            yield subject.goes(LOOSER if looser else TIGHTER, name, before, after)


def _option(field: Field, name: str) -> Any:
    value = field.options.get(name)
    if name == "maxLength" and field.type.kind == Kind.TEXT and field.type.size is not None:
        # A limit that the type enforces anyway adds nothing.
        return None if value == field.type.size else value
    return (value or None) if name in _LOWER_COUNTS else value


def _is_looser(name: str, before: Any, after: Any) -> bool:
    if name == "required":
        return set(after) <= set(before)
    old, new = as_number(before), as_number(after)
    if old is None or new is None or name == "format":
        return False
    if name == "multipleOf":
        return bool(new) and (old / new) == (old / new).to_integral_value()
    return new < old if name in _LOWER_COUNTS else new > old


def _library(metric: str, **arguments: Any) -> Rule:
    return Rule(place=(), type="library", metric=metric, arguments=arguments, threshold=NONE_AT_ALL)


def _promised(field: Field) -> tuple[Rule, ...]:
    flags = {"nullValues": field.required, "duplicateValues": field.unique}
    return tuple(_library(metric) for metric, is_set in flags.items() if is_set)


def _rules(field: Field, other: Field) -> tuple[Rule, ...]:
    """The field's rules, with a pattern or an enum in the form of the rule that says the same."""
    rules = [rule for rule in field.rules if "validValues" not in rule.arguments]
    if "pattern" in field.options:
        rules.append(_library("invalidValues", pattern=field.options["pattern"]))
    if field.allowed is not None and other.allowed is not None:
        listing = [rule for rule in field.rules if "validValues" in rule.arguments]
        rules += listing or [_library("invalidValues", validValues=[])]
    return tuple(rules)


def rule_changes(
    subject: Element, old: tuple[Rule, ...], new: tuple[Rule, ...], promised: tuple[Rule, ...] = ()
) -> Iterator[Difference]:
    """`promised` is what the old version guaranteed in other words."""
    old, new = (tuple(rule for rule in rules if rule.type != "text") for rules in (old, new))
    tightened = set()
    for rule in new:
        if not any(_implies(earlier, rule) for earlier in (*old, *promised)):
            tightened.add(_measure(rule))
            earlier = next((r for r in old if _measure(r) == _measure(rule)), None)
            advisory = earlier is None and rule.severity in ADVISORY
            kind = "change_service_level" if advisory else TIGHTER
            yield subject.goes(kind, f"the rule {_title(rule)}", _limit(earlier), _limit(rule))
    for rule in old:
        if _measure(rule) not in tightened and not any(_implies(later, rule) for later in new):
            later = next((r for r in new if _measure(r) == _measure(rule)), None)
            yield subject.goes(LOOSER, f"the rule {_title(rule)}", _limit(rule), _limit(later))


def _implies(strict: Rule, lax: Rule) -> bool:
    if _measure(strict) != _measure(lax) or not _missing(lax) <= _missing(strict):
        return False
    if strict.threshold is None or lax.threshold is None:
        return strict.threshold == lax.threshold
    counts = strict.type == "library" and not strict.percent
    if strict.percent != lax.percent:
        return accepts_all_of(NONE_AT_ALL, strict.threshold, counts=counts) and accepts_all_of(
            lax.threshold, Threshold("mustBe", 0), counts=True
        )
    return accepts_all_of(lax.threshold, strict.threshold, counts=counts, signed=bool(strict.query))


def _missing(rule: Rule) -> set[str]:
    return set(map(value_key, rule.arguments.get("missingValues", ())))


def _measure(rule: Rule) -> str:
    """What a rule measures, apart from its threshold and the layout of its SQL."""
    arguments = {
        name: sorted(map(str, value)) if isinstance(value, list) else value
        for name, value in rule.arguments.items()
        if name not in ("validValues", "missingValues")
    }
    words = re.findall(r"""'[^']*'|"[^"]*"|\w+|[^\s;]""", rule.query)
    query = [word if word[0] in "'\"" else word.lower() for word in words]
    parts = [rule.metric, sorted(arguments.items(), key=str), query, rule.engine]
    return json.dumps([*parts, _in_key_order(rule.implementation)], default=str)


def _in_key_order(value: Any) -> Any:
    if isinstance(value, dict):
        return [(str(key), _in_key_order(value[key])) for key in sorted(value, key=str)]
    return [_in_key_order(item) for item in value] if isinstance(value, list) else value


def _title(rule: Rule) -> str:
    if "pattern" in rule.arguments:
        return f"pattern {rule.arguments['pattern']}"
    return rule.metric or rule.name or repr(" ".join(rule.query.split())[:80] or rule.engine)


def _limit(rule: Rule | None) -> str | None:
    if rule is None:
        return None
    return f"{rule.threshold or 'enforced'}{' percent' if rule.percent else ''}"
