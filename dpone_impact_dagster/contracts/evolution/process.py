"""The four steps that a breaking change must take before it may go ahead."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from math import ceil

from msgspec import Struct

from dpone_impact_dagster.contracts.contract import Contract, Custom
from dpone_impact_dagster.contracts.evolution.diff import diff_contracts
from dpone_impact_dagster.contracts.evolution.differences import Difference
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.times import read_duration

_DAY = timedelta(days=1)


class ProcessReview(Struct, frozen=True, kw_only=True):
    """`to_notify` have not been told yet, and `unanswered` have not acknowledged."""

    breaking: bool
    blockers: tuple[Finding, ...] = ()
    registered: tuple[str, ...] = ()
    to_notify: tuple[str, ...] = ()
    unanswered: tuple[str, ...] = ()
    window_ends: datetime | None = None
    days_left: int | None = None


def review_process(
    old: Contract,
    new: Contract | None,
    *,
    consumers: Iterable[str],
    notified: Mapping[str, datetime],
    acknowledged: Iterable[str],
    now: datetime,
    both_available: bool = False,
    allow_longer_text: bool = False,
) -> ProcessReview:
    """Judge the step from `old` to `new`, which is None for a deleted contract.

    `consumers` are the owners of the impacted consumers; those that the contract lists are added.
    `notified` says when each was first told. `both_available` is true where a conformed table
    serves the other version.
    """
    differences = diff_contracts(old, new, allow_longer_text=allow_longer_text)
    breaking = [difference for difference in differences if difference.verdict == "breaking"]
    if not breaking:
        return ProcessReview(breaking=False)
    versions = [contract for contract in (new, old) if contract]
    everyone = [*consumers, *(name for contract in versions for name in contract.consumers)]
    registered = tuple(sorted({name.casefold(): name for name in reversed(everyone)}.values()))
    answered = {name.casefold() for name in acknowledged}
    told = {name.casefold(): _aware(when) for name, when in notified.items()}
    unanswered = tuple(name for name in registered if name.casefold() not in answered)
    to_notify = tuple(name for name in unanswered if name.casefold() not in told)
    # The window must be whole for whoever was told last.
    now = _aware(now)
    start = max((told.get(name.casefold(), now) for name in unanswered), default=None)
    start = start or min(told.values(), default=now)
    ends = [_window_end(difference, versions, start) for difference in breaking]
    end = None if None in ends else max(filter(None, ends))
    days_left = None if end is None else max(0, ceil((end - now) / _DAY))

    name, blockers = old.name or old.id, []
    if new is not None and (new.major or 0) <= (old.major or 0):
        blockers.append(
            Code.CONTRACT_MAJOR_VERSION.finding(
                name=name,
                change=breaking[0].message,
                old=old.version,
                new=new.version,
                major=(old.major or 0) + 1,
            )
        )
    if end is None:
        home = "the new version" if new else "a release before deleting it"
        blockers.append(
            Code.CONTRACT_WINDOW_MISSING.finding(
                name=name, change=breaking[ends.index(None)].message, place=home
            )
        )
    if to_notify:
        blockers.append(
            Code.CONTRACT_NOTICE_MISSING.finding(name=name, consumers=", ".join(to_notify))
        )
    # A deleted contract's table is still there until a migration drops it.
    if new and not both_available and not new.custom.get("singleversionreason"):
        blockers.append(
            Code.CONTRACT_SINGLE_VERSION.finding(old=old.version, name=name, new=new.version)
        )
    waiting = f" Not acknowledged by: {', '.join(unanswered)}." if unanswered else ""
    if end is not None and now < end and (unanswered or (new is None and not registered)):
        blockers.append(
            Code.CONTRACT_WINDOW_OPEN.finding(
                name=name, end=end, days=days_left, unanswered=waiting
            )
        )
    elif end is not None and unanswered and start >= end:
        blockers.append(Code.CONTRACT_WINDOW_PASSED.finding(name=name, unanswered=waiting))
    return ProcessReview(
        breaking=True,
        blockers=tuple(blockers),
        registered=registered,
        to_notify=to_notify,
        unanswered=unanswered,
        window_ends=end,
        days_left=days_left,
    )


def _window_end(change: Difference, versions: list[Contract], start: datetime) -> datetime | None:
    """The latest end that either version names, so that a new one cannot cut a promise short."""
    ends = []
    for contract in versions:
        table = contract.table(change.table or "")
        field = table.field(change.column or "") if table else None
        for custom in (
            contract.custom,
            table.custom if table else {},
            field.custom if field else {},
        ):
            ends += named_ends(custom, start, contract.source)
        subjects = (("", ""), (change.table, ""), (change.table, change.column))
        dates = {
            level.name: level.value
            for level in contract.service_levels
            if (level.table, level.column) in subjects
        }
        # These also date a contract's whole life, so they count only where nothing else does.
        if not ends and (written := dates.get("endofsupport") or dates.get("endoflife")):
            ends.append(_moment(written, "endOfSupport or endOfLife", contract.source))
    return max(ends, default=None)


def named_ends(custom: Custom, start: datetime, source: str) -> list[datetime]:
    """When the windows that these custom properties name would end. A bad one is an error."""
    ends = []
    if "removeafter" in custom:
        ends.append(_moment(custom["removeafter"], "removeAfter", source))
    if (written := custom.get("deprecationwindow")) is not None:
        if not (period := read_duration(written, "d")):
            raise InputError(
                f"{source}: deprecationWindow is {written!r}; expected a period such as 30d"
            )
        ends.append(start + period)
    return ends


def _moment(written: object, key: str, source: str) -> datetime:
    """A date includes its whole day, in UTC."""
    try:
        moment = _aware(datetime.fromisoformat(str(written)))
        return moment + _DAY if len(str(written)) <= len("2025-12-31") else moment
    except (ValueError, OverflowError):
        raise InputError(
            f"{source}: {key} is {written!r}; expected a date such as 2025-12-31"
        ) from None


def _aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
