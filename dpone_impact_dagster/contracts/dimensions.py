"""The dimensions of quality, and what a contract says should follow a breach of one."""

import re
from collections.abc import Iterator
from enum import StrEnum
from typing import Any

from dpone_impact_dagster.contracts.contract import Custom, plain


class Dimension(StrEnum):
    FRESHNESS = "freshness"
    COMPLETENESS = "completeness"
    VALIDITY = "validity"
    UNIQUENESS = "uniqueness"
    CONSISTENCY = "consistency"
    DISTRIBUTION = "distribution"
    CORRECTION = "correction"


class Action(StrEnum):
    ALERT_OWNER = "alert_owner"
    ALERT_CONSUMERS = "alert_consumers"
    PAGE_OWNER = "page_owner"
    PAGE_CONSUMERS = "page_consumers"
    MARK_STALE = "mark_stale"
    BLOCK_DOWNSTREAM = "block_downstream"
    QUARANTINE_ROWS = "quarantine_rows"
    QUARANTINE_PARTITION = "quarantine_partition"
    REJECT_LOAD = "reject_load"
    HOLD_PUBLICATION = "hold_publication"


_DIMENSIONS = {dimension.value: dimension for dimension in Dimension} | {
    "timeliness": Dimension.FRESHNESS,
    "coverage": Dimension.COMPLETENESS,
    "accuracy": Dimension.VALIDITY,
    "conformity": Dimension.VALIDITY,
    "drift": Dimension.DISTRIBUTION,
    "distributiondrift": Dimension.DISTRIBUTION,
    "timelinessofcorrection": Dimension.CORRECTION,
}
_ACTIONS = {plain(action): action for action in Action} | {
    "alert": Action.ALERT_OWNER,
    "page": Action.PAGE_OWNER,
    "notifyconsumers": Action.ALERT_CONSUMERS,
    "block": Action.BLOCK_DOWNSTREAM,
    "quarantine": Action.QUARANTINE_ROWS,
    "reject": Action.REJECT_LOAD,
    "hold": Action.HOLD_PUBLICATION,
    "holdpublish": Action.HOLD_PUBLICATION,
    "investigatebeforepublish": Action.HOLD_PUBLICATION,
    "commstoconsumers": Action.ALERT_CONSUMERS,
    "markstaleonthedashboard": Action.MARK_STALE,
    "routebadrowstodlq": Action.QUARANTINE_ROWS,
    "quarantinebadrows": Action.QUARANTINE_ROWS,
}


def dimension_named(word: object) -> Dimension | None:
    return _DIMENSIONS.get(plain(word))


def action_named(word: object) -> Action | None:
    return _ACTIONS.get(plain(word))


def action_words(dimension: Dimension, *scopes: Custom) -> tuple[str, ...]:
    """The `breachAction` of the innermost scope that has one for this dimension."""
    for scope in scopes:
        value = scope.get("breachaction")
        if isinstance(value, dict):
            own = (v for key, v in value.items() if dimension_named(key) == dimension)
            value = next(own, value.get("default"))
        words = value if isinstance(value, list) else re.split("[,;]", str(value or ""))
        if words := [str(word).strip() for word in words if str(word).strip()]:
            return tuple(words)
    return ()


def exemptions(custom: Custom, own_dimension: str = "") -> Iterator[tuple[str, str]]:
    """Each dimension, as written, that `notApplicable` sets aside, with its reason."""
    value: Any = custom.get("notapplicable", [])
    for entry in value if isinstance(value, list) else [value]:
        if not isinstance(entry, dict):
            yield (own_dimension, str(entry)) if own_dimension else (str(entry), "")
        elif "dimension" in entry:
            yield str(entry["dimension"]), str(entry.get("reason") or "")
        else:
            yield from ((str(name), str(reason or "")) for name, reason in entry.items())
