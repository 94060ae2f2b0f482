"""The checks that a contract asks for, before any engine is chosen."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.contracts.contract import (
    ADVISORY,
    Contract,
    Custom,
    Field,
    Place,
    Rule,
    Table,
    Threshold,
    is_yes,
    plain,
    walk,
)
from dpone_impact_dagster.contracts.dimensions import (
    Action,
    Dimension,
    action_named,
    action_words,
    dimension_named,
)
from dpone_impact_dagster.contracts.thresholds import NONE_AT_ALL, as_number
from dpone_impact_dagster.dialects.types import Kind
from dpone_impact_dagster.model.times import read_duration
from dpone_impact_dagster.model.wording import suggestion

_METRIC_DIMENSIONS = {
    "nullValues": Dimension.COMPLETENESS,
    "missingValues": Dimension.COMPLETENESS,
    "rowCount": Dimension.COMPLETENESS,
    "invalidValues": Dimension.VALIDITY,
    "duplicateValues": Dimension.UNIQUENESS,
}
_SERVICE_LEVELS = {
    "latency": ("latency", Dimension.FRESHNESS),
    "timeofavailability": ("availability", Dimension.FRESHNESS),
    "timetorepair": ("timeToRepair", Dimension.CORRECTION),
}
_DRIFT = ("nullRate", "cardinality", "mean")
_VOLUME = ("tolerancePercent", "trailingDays", "allPartitions", "includeToday", "column")
_DESCRIPTIVE_OPTIONS = {"timezone", "defaultTimezone", "format"}
_CHECKED_OPTIONS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_CHECKED_OPTIONS |= {"minLength", "maxLength", "pattern", "minItems", "maxItems", "uniqueItems"}
FORMATS = {
    "email": r"^[^@\s]+@[^@\s]+\.[^@\s]+$",
    "uuid": "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
    "uri": r"^[a-zA-Z][a-zA-Z0-9+.-]*:\S*$",
    "hostname": r"^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$",
    "ipv4": r"^((25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])$",
}
_MAX_TRAILING_DAYS = 366


class Check(Struct, frozen=True, kw_only=True):
    """`id` is stable, and unique within its table. With `obstacle`, the check cannot run.

    An `implied` check follows from a column's own flags and not from a rule.
    """

    id: str = ""
    table: str
    dimension: Dimension
    metric: str
    place: Place
    columns: tuple[str, ...] = ()
    arguments: dict[str, Any] = {}
    threshold: Threshold = NONE_AT_ALL
    percent: bool = False
    action_words: tuple[str, ...] = ()
    severity: str = "error"
    implied: bool = False
    obstacle: str = ""

    @property
    def is_binding(self) -> bool:
        """A breach of any other check is a warning, though its actions are still taken."""
        return self.severity not in ADVISORY

    @property
    def actions(self) -> tuple[Action, ...]:
        """A breach never passes in silence: without a known action, the owner is alerted."""
        named = (action_named(word) or Action.ALERT_OWNER for word in self.action_words)
        return tuple(dict.fromkeys(named)) or (Action.ALERT_OWNER,)


def declared_checks(contract: Contract, table: Table) -> tuple[Check, ...]:
    """Needs no database, so that an orchestrator can declare the checks ahead of a run."""
    scope = _Scope(table, (table.custom, contract.custom))
    checks = [*_implied(scope), *_service_levels(contract, scope), *_volume(scope)]
    for rule in table.rules:
        checks += _rule(scope, rule, None)
    for path, field in walk(table.fields):
        for rule in field.rules:
            checks += _rule(scope.within(field.custom), rule, field, path)
    for field in table.fields:
        checks += _drift(scope.within(field.custom), field, field.custom, field.place)
    seen: Counter[str] = Counter()
    for i, check in enumerate(checks):
        name = check.id or ".".join((*check.columns, check.metric))
        seen[name] += 1
        checks[i] = replace(check, id=name if seen[name] == 1 else f"{name}.{seen[name]}")
    return tuple(checks)


def has_constraints(field: Field) -> bool:
    limits = field.options.keys() & _CHECKED_OPTIONS
    formatted = field.type.kind == Kind.TEXT and field.options.get("format") in FORMATS
    return bool(field.required or limits or formatted or (field.enum and not field.enum_open))


def _unchecked(field: Field) -> list[str]:
    options = sorted(field.options.keys() - _CHECKED_OPTIONS - _DESCRIPTIVE_OPTIONS)
    if field.type.kind == Kind.TEXT and field.options.get("format") not in (None, *FORMATS):
        options.append(f"the format {field.options['format']}")
    return options


def time_column(table: Table) -> str | None:
    """The column that dates a row, where the contract leaves no doubt."""
    dated = [f.name for f in table.fields if f.type.kind in (Kind.DATE, Kind.TIMESTAMP)]
    partitioned = [name for name in table.partition_by if name in dated]
    return partitioned[0] if partitioned else dated[0] if len(dated) == 1 else None


class _Scope(Struct, frozen=True):
    """A table, and the custom properties that enclose a check, innermost first."""

    table: Table
    customs: tuple[Custom, ...]

    def within(self, custom: Custom) -> "_Scope":
        return _Scope(self.table, (custom, *self.customs))

    def check(self, dimension: Dimension, metric: str, place: Place, **rest: Any) -> Check:
        words = action_words(dimension, *self.customs)
        return Check(
            table=self.table.name,
            dimension=dimension,
            metric=metric,
            place=place,
            action_words=words,
            **rest,
        )


def _implied(scope: _Scope) -> Iterator[Check]:
    table = scope.table
    yield scope.check(Dimension.VALIDITY, "columns", table.place, implied=True)
    constrained = [f for f in table.fields if has_constraints(f) or f.name in table.key]
    if (written := table.custom.get("validrowspercent")) is not None:
        share = as_number(written)
        yield scope.check(
            Dimension.VALIDITY,
            "constraints",
            table.place,
            id="validRows",
            columns=tuple(field.name for field in constrained),
            threshold=Threshold("mustBeLessOrEqualTo", 100 - (share or 0)),
            percent=True,
            obstacle="" if share and 0 < share <= 100 else "validRowsPercent must be 0 to 100",
        )
    for field in table.fields:
        own = scope.within(field.custom)
        about: dict[str, Any] = {"place": field.place, "columns": (field.name,), "implied": True}
        if written is None and field in constrained:
            yield own.check(Dimension.VALIDITY, "constraints", **about)
        if any(has_constraints(child) for _, child in walk(field.children)):
            obstacle = "constraints on nested fields are not checked; write an SQL rule"
            yield own.check(Dimension.VALIDITY, "nested", obstacle=obstacle, **about)
        if options := _unchecked(field):
            obstacle = f"{', '.join(options)} cannot be checked; write an SQL rule"
            yield own.check(Dimension.VALIDITY, "options", obstacle=obstacle, **about)
        if field.unique and table.key != (field.name,):
            yield own.check(Dimension.UNIQUENESS, "duplicateValues", **about)
    if table.key:
        yield scope.check(
            Dimension.UNIQUENESS,
            "duplicateValues",
            table.place,
            id="primaryKey",
            columns=table.key,
            implied=True,
        )
    for key in table.foreign_keys:
        obstacle = f"{key.table} is in another contract, {key.external}" if key.external else ""
        if len(key.columns) != len(key.references):
            obstacle = "the two ends of the relationship differ in length"
        yield scope.within(key.custom).check(
            Dimension.CONSISTENCY,
            "foreignKey",
            table.place,
            columns=key.columns,
            arguments={"key": key},
            implied=True,
            obstacle=obstacle,
        )


def _service_levels(contract: Contract, scope: _Scope) -> Iterator[Check]:
    for level in contract.service_levels:
        if level.name not in _SERVICE_LEVELS or level.table not in ("", scope.table.name):
            continue
        metric, dimension = _SERVICE_LEVELS[level.name]
        column = level.column or (None if level.element else time_column(scope.table))
        period, obstacle = read_duration(level.value, level.unit), ""
        if metric != "availability" and period is None:
            written = f"{level.value} {level.unit}".strip()
            obstacle = f"'{written}' is not a period, such as 4 with 'unit: h'"
        elif dimension == Dimension.FRESHNESS and not column:
            obstacle = "its 'element' must name a date or timestamp as table.column"
        field = scope.table.field(level.column)
        around = scope.within(field.custom) if field else scope
        yield around.within(level.custom).check(
            dimension,
            metric,
            level.place,
            columns=(column,) if column and dimension == Dimension.FRESHNESS else (),
            arguments={"period": period, "time": str(level.value)},
            obstacle=obstacle,
        )


def _rule(scope: _Scope, rule: Rule, field: Field | None, path: str = "") -> Iterator[Check]:
    if "notapplicable" in rule.custom:
        return
    scope = scope.within(rule.custom)
    if "baseline" in rule.custom:
        if field is None:
            yield from _volume(scope, rule.place)
        elif field.name == path:
            yield from _drift(scope, field, rule.custom, rule.place)
        if rule.type == "text":
            return
    names = [path] if field else list(map(str, rule.arguments.get("properties", ())))
    columns = tuple(f.name if (f := scope.table.field(name)) else name for name in names)
    dimension = dimension_named(rule.custom.get("dimension") or rule.dimension)
    arguments = {**rule.arguments, "query": rule.query}
    if field and field.allowed and not arguments.keys() & {"validValues", "pattern"}:
        arguments["validValues"] = list(field.allowed)
    yield scope.check(
        dimension or _METRIC_DIMENSIONS.get(rule.metric, Dimension.CONSISTENCY),
        rule.metric or rule.type,
        rule.place,
        id=rule.name,
        columns=columns,
        arguments=arguments,
        threshold=rule.threshold or NONE_AT_ALL,
        percent=rule.percent and rule.metric not in ("", "rowCount"),
        severity=rule.severity or "error",
        obstacle=_obstacle(rule, columns, arguments, nested=bool(field and field.name != path)),
    )


def _obstacle(rule: Rule, columns: tuple[str, ...], arguments: Custom, *, nested: bool) -> str:
    if rule.type == "text":
        return "the rule is only described in words"
    if rule.type == "custom":
        return f"the rule is for another engine, {rule.engine}"
    if rule.type == "sql" or rule.metric == "rowCount":
        return ""
    if nested:
        return "library rules on nested fields are not checked; write an SQL rule"
    if not columns:
        return f"{rule.metric} on a table needs 'arguments.properties'"
    if rule.metric == "invalidValues" and not arguments.keys() & {"validValues", "pattern"}:
        return "invalidValues needs 'arguments.validValues' or 'arguments.pattern'"
    return ""


def _baseline(custom: Custom, keys: tuple[str, ...]) -> tuple[Custom, str]:
    """The `baseline` mapping, and what is wrong with it."""
    value = custom["baseline"]
    if not isinstance(value, dict) or not value:
        return {}, "baseline must be a mapping of tolerances"
    settings = {plain(key): item for key, item in value.items()}
    for key, item in value.items():
        if plain(key) not in (*map(plain, keys), "breachaction"):
            return settings, f"baseline has the unknown key {key!r}. {suggestion(key, keys)}"
        if plain(key) not in ("column", "allpartitions", "includetoday", "breachaction") and not (
            (number := as_number(item)) is not None and number >= 0
        ):
            return settings, f"baseline.{key} must be a number, 0 or more"
    return settings, ""


def _volume(scope: _Scope, place: Place | None = None) -> Iterator[Check]:
    table, custom = scope.table, scope.customs[0]
    if "baseline" not in custom:
        return
    settings, obstacle = _baseline(custom, _VOLUME)
    scope, place = scope.within(settings), place or table.place
    named = table.field(str(settings.get("column", "")))
    column = named.name if named else settings.get("column")
    if column is None and time_column(table) in table.partition_by:
        column = time_column(table)
    days = int(as_number(settings.get("trailingdays", 7)) or 0)
    if not 1 <= days <= _MAX_TRAILING_DAYS:
        obstacle = obstacle or f"baseline.trailingDays must be 1 to {_MAX_TRAILING_DAYS}"
    about: dict[str, Any] = {
        "columns": (str(column),) if column else (),
        "arguments": {"days": days, "include_today": is_yes(settings.get("includetoday"))},
        "obstacle": obstacle,
    }
    tolerance = Threshold("mustBeLessOrEqualTo", settings.get("tolerancepercent", 10))
    yield scope.check(Dimension.COMPLETENESS, "volume", place, threshold=tolerance, **about)
    if column and plain(settings.get("allpartitions", True)) not in ("false", "no"):
        yield scope.check(Dimension.COMPLETENESS, "partitions", place, **about)


def _drift(scope: _Scope, field: Field, custom: Custom, place: Place) -> Iterator[Check]:
    if "baseline" not in custom:
        return
    settings, obstacle = _baseline(custom, _DRIFT)
    scope, about = scope.within(settings), (field.name,)
    if obstacle:
        yield scope.check(
            Dimension.DISTRIBUTION, "baseline", place, columns=about, obstacle=obstacle
        )
        return
    for metric in _DRIFT:
        if plain(metric) in settings:
            tolerance = Threshold("mustBeLessOrEqualTo", settings[plain(metric)])
            yield scope.check(
                Dimension.DISTRIBUTION, metric, place, columns=about, threshold=tolerance
            )
