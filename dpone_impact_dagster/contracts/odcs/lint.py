"""What a contract gets wrong or leaves unsaid."""

from collections.abc import Iterator
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.contracts.checks import declared_checks
from dpone_impact_dagster.contracts.contract import Contract, Custom, Field, Place, Table, walk
from dpone_impact_dagster.contracts.dimensions import (
    Action,
    Dimension,
    action_named,
    dimension_named,
    exemptions,
)
from dpone_impact_dagster.contracts.evolution.process import named_ends
from dpone_impact_dagster.contracts.odcs.reading import read_with_problems
from dpone_impact_dagster.contracts.odcs.schema import Level, Lines, Problem, spelt
from dpone_impact_dagster.contracts.odcs.semantics import semantic_problems
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.wording import suggestion

# Misspelt, one of these would vanish as someone else's custom property.
_OWN_PROPERTIES = (
    "breachAction notApplicable nullMeaning enumOpen meaningVersion stableIds defaultValue sortKey "
    "removeAfter replacedBy baseline deprecationWindow singleVersionReason validRowsPercent"
)
_SPELLINGS = {name.lower(): name for name in _OWN_PROPERTIES.split()}
_ANY_START = datetime(2000, 1, 1, tzinfo=UTC)


class LintFinding(Struct, frozen=True, order=True):
    line: int
    rule: str
    level: Level
    message: str


def lint_contract(path: Path) -> tuple[LintFinding, ...]:
    """In line order. Semantics and quality are judged once the file is sound enough to read."""
    contract, invalid = read_with_problems(path)
    problems = [
        replace(problem, message=f"{spelt(problem.place) or 'top level'}: {problem.message}")
        for problem in invalid
    ]
    if contract is not None:
        for table in contract.tables:
            problems += semantic_problems(contract, table)
            problems += _quality(contract, table)
        problems += _custom_properties(contract)
    lines = Lines(path)
    return tuple(
        sorted({LintFinding(lines.of(p.place), p.rule, p.level, p.message) for p in problems})
    )


def _quality(contract: Contract, table: Table) -> Iterator[Problem]:
    settled = set()
    for check in declared_checks(contract, table):
        name = f"{table.name}: the check {check.id}"
        if check.obstacle:
            yield Problem(
                check.place, "check_not_run", f"{name} cannot run: {check.obstacle}", "warning"
            )
            continue
        if check.action_words or not check.implied:
            settled.add(check.dimension)
        if not check.action_words and not check.implied:
            yield Problem(check.place, "breach_action", f"{name} has no 'breachAction'.")
        for word in check.action_words:
            if action_named(word) is None:
                message = f"{word!r} will only alert the owner. {suggestion(word, Action)}"
                yield Problem(check.place, "breach_action", f"{table.name}: {message}", "warning")
    rules = [*table.rules, *(rule for _, field in walk(table.fields) for rule in field.rules)]
    excused = [*exemptions(contract.custom), *exemptions(table.custom)]
    excused += [pair for rule in rules for pair in exemptions(rule.custom, rule.dimension)]
    for word, reason in excused:
        if (dimension := dimension_named(word)) is None:
            message = f"notApplicable names {word!r}. {suggestion(word, Dimension)}"
            yield Problem(table.place, "quality_dimension", f"{table.name}: {message}")
            continue
        settled.add(dimension)
        if not reason.strip():
            message = f"{table.name}: say why {dimension} does not apply."
            yield Problem(table.place, "quality_dimension", message)
    for dimension in set(Dimension) - settled:
        message = (
            f"{table.name}: {dimension} needs a check with a threshold and a 'breachAction', "
            "or a reason under 'notApplicable'."
        )
        yield Problem(table.place, "quality_dimension", message, "warning")


def _custom_properties(contract: Contract) -> Iterator[Problem]:
    yield from _misread(contract.custom, ("customProperties",), contract.id)
    for level in contract.service_levels:
        yield from _misread(level.custom, level.place, level.name)
    for table in contract.tables:
        owners: list[Table | Field] = [table, *(field for _, field in walk(table.fields))]
        for owner in owners:
            yield from _misread(owner.custom, owner.place, owner.name)
            for rule in owner.rules:
                yield from _misread(rule.custom, rule.place, owner.name)


def _misread(custom: Custom, place: Place, holder: str) -> Iterator[Problem]:
    """What would be ignored, or would first be refused when a breaking change is under way."""
    for written in custom.keys() - _SPELLINGS.keys():
        for near in get_close_matches(written, _SPELLINGS, n=1, cutoff=0.85):
            meant = _SPELLINGS[near]
            message = f"the custom property {written!r} is ignored. Did you mean '{meant}'?"
            yield Problem(place, "custom_property", message, "warning")
    if isinstance(actions := custom.get("breachaction"), dict):
        for word in actions:
            if word != "default" and dimension_named(word) is None:
                message = f"{holder}: breachAction names {word!r}. {suggestion(word, Dimension)}"
                yield Problem(place, "breach_action", message)
    try:
        named_ends(custom, _ANY_START, holder)
    except InputError as error:
        yield Problem(place, "custom_property", str(error))
