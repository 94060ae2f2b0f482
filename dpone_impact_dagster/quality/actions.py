"""Carrying out what a contract says should follow a breach."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.contracts.dimensions import Action
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.quality import quarantine
from dpone_impact_dagster.quality.checked_table import CannotRun, CheckedTable
from dpone_impact_dagster.quality.memory import Memory
from dpone_impact_dagster.quality.runner import Result
from dpone_impact_dagster.targets import Target

QUARANTINES = (Action.QUARANTINE_ROWS, Action.QUARANTINE_PARTITION)
STOPS = (Action.BLOCK_DOWNSTREAM, Action.REJECT_LOAD, Action.HOLD_PUBLICATION)
_PAGES = (Action.PAGE_OWNER, Action.PAGE_CONSUMERS)
_TO_OWNER = (Action.ALERT_OWNER, Action.PAGE_OWNER)


class ActionTaken(Struct, frozen=True):
    """An action is `due` after a dry run."""

    action: Action
    checks: tuple[str, ...]
    status: Literal["done", "due", "failed"]
    message: str


class Alert(Struct, frozen=True, kw_only=True):
    """A message for the channel `url`, which is at `place` in the settings."""

    place: str
    url: str
    is_page: bool
    title: str
    heading: str
    breaches: list[str]


# Delivers an alert, or says what went wrong.
Send = Callable[[Alert], str | None]


@dataclass
class Responder:
    """Acts on the results of one table."""

    checked: CheckedTable
    results: Sequence[Result]
    memory: Memory
    now: datetime

    def asking_for(self, *actions: Action) -> list[Result]:
        failed = (result for result in self.results if result.status == "failed")
        return [result for result in failed if set(result.check.actions) & set(actions)]

    def due(self) -> list[ActionTaken]:
        return [
            _taken(action, asking, "due", "not carried out without --execute")
            for action in Action
            if (asking := self.asking_for(action))
        ]

    def in_the_warehouse(self, target: Target) -> Iterator[ActionTaken]:
        rejecting = self.asking_for(Action.REJECT_LOAD) if self.checked.is_staging else []
        if rejecting:
            yield self._move(target, Action.REJECT_LOAD, rejecting)
        elif not (self.checked.is_staging and self.asking_for(Action.HOLD_PUBLICATION)):
            # Partitions first: once its bad rows are gone, nothing shows that one was bad.
            for action in reversed(QUARANTINES):
                if asking := self.asking_for(action):
                    yield self._move(target, action, asking)
        if not self.checked.is_staging:
            yield from self._mark(target)
        for action in STOPS:
            moved = rejecting and action == Action.REJECT_LOAD
            if (asking := self.asking_for(action)) and not moved:
                yield _taken(action, asking, "done", "the check fails the run that follows it")

    def to_people(
        self, policy: Policy, consumers: Callable[[], list[str]], send: Send
    ) -> Iterator[ActionTaken]:
        owner = self.checked.contract.owner or policy.default_owner
        for action in (*_TO_OWNER, Action.ALERT_CONSUMERS, Action.PAGE_CONSUMERS):
            if not (asking := self.asking_for(action)):
                continue
            people = ([owner] if owner else []) if action in _TO_OWNER else consumers()
            if not people:
                whom = "owner under 'team'" if action in _TO_OWNER else "known consumer"
                yield _taken(action, asking, "failed", f"the contract has no {whom}")
            yield from (self._tell(policy, action, person, asking, send) for person in people)

    def _tell(
        self, policy: Policy, action: Action, person: str, asking: list[Result], send: Send
    ) -> ActionTaken:
        team, is_page = policy.team(person), action in _PAGES
        key = "pager" if is_page and team.pager else "channel"
        receipt = f"{key}:{person}"
        news = [r for r in asking if receipt not in self.memory.breaches[r.check.id].told]
        if not news:
            return _taken(action, asking, "done", f"{person} has been told of this breach")
        if not (url := getattr(team, key)):
            return _taken(action, news, "failed", f"owners.{person}.channel is not set")
        contract = self.checked.contract
        alert = Alert(
            place=f"owners.{person}.{key}",
            url=url,
            is_page=is_page,
            title=f"{self.checked.name} breaches its contract",
            heading=f"{contract.id} {contract.version} promises otherwise:",
            breaches=[f"{r.check.id} ({r.check.dimension}): {r.message}" for r in news],
        )
        if error := send(alert):
            return _taken(action, news, "failed", error)
        for result in news:
            self.memory.breaches[result.check.id].told.append(receipt)
        return _taken(action, news, "done", f"sent to {person}")

    def _move(self, target: Target, action: Action, asking: list[Result]) -> ActionTaken:
        try:
            if self.checked.shape is None:
                raise CannotRun(f"{self.checked.name} does not exist")
            conditions = {r.check.id: self._rows(action, r) for r in asking if _has_rows(action, r)}
            if not conditions:
                raise CannotRun("this check points at no particular rows")
            side, moved = quarantine.quarantine(target, self.checked, conditions, self.now)
        except (CannotRun, ImpactError) as reason:
            return _taken(action, asking, "failed", str(reason))
        return ActionTaken(
            action, (*conditions,), "done", f"moved {counted(moved, 'row')} to {side}"
        )

    def _rows(self, action: Action, result: Result) -> str:
        if action == Action.REJECT_LOAD:
            return quarantine.EVERY_ROW
        if action == Action.QUARANTINE_PARTITION and result.check.metric != "volume":
            return quarantine.whole_partitions(self.checked, result.bad_rows)
        return result.bad_rows

    def _mark(self, target: Target) -> Iterator[ActionTaken]:
        breaches = self.memory.breaches
        stale = [
            result
            for result in self.results
            if result.check.id in breaches and Action.MARK_STALE in result.check.actions
        ]
        if not (stale or self.memory.marked_stale):
            return
        try:
            since = {result.check.id: breaches[result.check.id].since for result in stale}
            quarantine.mark_stale(target, self.checked, since)
        except ImpactError as error:
            yield _taken(Action.MARK_STALE, stale, "failed", str(error))
            return
        self.memory.marked_stale = bool(stale)
        state = "listed in" if stale else "no longer listed in"
        yield _taken(Action.MARK_STALE, stale, "done", f"{state} {quarantine.STALE_TABLES}")


def _has_rows(action: Action, result: Result) -> bool:
    return action == Action.REJECT_LOAD or bool(result.bad_rows)


def _taken(
    action: Action,
    results: Sequence[Result],
    status: Literal["done", "due", "failed"],
    message: str,
) -> ActionTaken:
    return ActionTaken(action, tuple(result.check.id for result in results), status, message)
