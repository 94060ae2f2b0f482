"""Telling owners through Apprise, once for each plan and event."""

import logging
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from datetime import timedelta
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import Delivery, Record, RecordKind
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.variables import expand_variables
from dpone_impact_dagster.report.briefing import Briefing
from dpone_impact_dagster.report.messages import Event, Message, is_affected, message

if TYPE_CHECKING:
    from apprise import AppriseAsset

# Seconds to wait before each retry. None starts once `_PATIENCE` seconds have gone.
_PAUSES = (0.5, 1.5)
_PATIENCE = 10
# Later tries: the first pause, which doubles each time, and how many there are.
FIRST_PAUSE, _LATER_TRIES = timedelta(minutes=5), 8
_URGENCY = {"planned": "info", "applied": "success", "failed": "failure", "emergency": "warning"}

# These log a channel's host, path and recipients.
_LOGGERS = ("apprise", "urllib3.connectionpool", "urllib3.connection")
_withheld: ContextVar[list[str] | None] = ContextVar("withheld", default=None)


def notify(
    history: History,
    plan: Plan,
    policy: Policy,
    event: Event,
    briefing: Briefing | None,
    detail: str = "",
) -> list[Delivery]:
    """Tell those who have not been told yet, and return these attempts.

    Nothing is raised, because a message must never change a verdict or hide a result.
    """
    channels = {
        owner: team.channel
        for owner, team in sorted(policy.teams.items())
        if team.channel and (event == "emergency" or is_affected(plan, owner))
    }
    if not channels:
        return []
    try:
        told = {d.owner for d in _attempts(history, plan) if d.event == event and not d.error}
    except ImpactError as error:
        return [Delivery(owner=owner, event=event, error=str(error)) for owner in channels]

    def tell(owner: str) -> Delivery:
        text = message(plan, owner, event, briefing, detail)
        error = send(f"owners.{owner}.channel", channels[owner], text, _URGENCY[event])
        return Delivery(owner=owner, event=event, error=error, detail=detail if error else "")

    with ThreadPoolExecutor(max_workers=8) as pool:
        deliveries = pool.map(tell, [owner for owner in channels if owner not in told])
        return [_recorded(history, plan, delivery) for delivery in deliveries]


def undelivered(history: History, plan: Plan) -> list[Delivery]:
    """The last failed attempt of each message about this plan that has still not arrived."""
    attempts = _attempts(history, plan)
    arrived = {(d.owner, d.event) for d in attempts if not d.error}
    latest = {(d.owner, d.event): d for d in attempts}
    return [latest[key] for key in sorted(latest.keys() - arrived)]


def overdue(history: History, migration: str) -> Record | None:
    """A failed attempt at the latest news of a migration, once it is time for another."""
    entries = history.entries(migration, [RecordKind.NOTIFIED])
    age = history.now() - entries[-1].at if entries else timedelta(0)
    if not FIRST_PAUSE <= age <= FIRST_PAUSE * 2**_LATER_TRIES:
        return None
    tried = [(r, r.delivery) for r in map(history.store.record, entries) if r.delivery]
    tried = [(record, sent) for record, sent in tried if sent.event in _URGENCY]
    by_owner: dict[str, list[Record]] = {}
    for record, sent in tried:
        if (record.impact_plan_id, sent.event) == (tried[-1][0].impact_plan_id, tried[-1][1].event):
            by_owner[sent.owner] = [*by_owner.get(sent.owner, ()), record] if sent.error else []
    failures = min(filter(None, by_owner.values()), key=len, default=[])
    is_due = 0 < len(failures) <= _LATER_TRIES and age >= FIRST_PAUSE * 2 ** (len(failures) - 1)
    return failures[-1] if is_due else None


def _attempts(history: History, plan: Plan) -> list[Delivery]:
    """Oldest first. Each emergency approval is news, so attempts before the last do not count."""
    records = [
        record
        for record in history.about(plan.pack_id, (RecordKind.NOTIFIED, RecordKind.APPROVED))
        if record.impact_plan_id == plan.impact_plan_id
    ]
    emergencies = [r.at for r in records if r.approval and r.approval.emergency]
    return [
        r.delivery
        for r in records
        if r.delivery and (r.delivery.event != "emergency" or all(at <= r.at for at in emergencies))
    ]


def record_delivery(history: History, plan: Plan, delivery: Delivery) -> None:
    content = {"impact_plan_id": plan.impact_plan_id, "delivery": delivery}
    history.add(RecordKind.NOTIFIED, plan.migration, plan.pack_id, **content)


def _recorded(history: History, plan: Plan, delivery: Delivery) -> Delivery:
    try:
        record_delivery(history, plan, delivery)
    except ImpactError as error:
        return replace(
            delivery, error=f"{delivery.error or 'It was sent, but not recorded.'} {error}"
        )
    return delivery


def send(place: str, channel: str, text: Message, urgency: str) -> str | None:
    """None once it has arrived. An error is in our own words, since Apprise's can hold the URL."""
    import apprise

    try:
        url = expand_variables(channel, place)
    except ImpactError as error:
        return str(error)
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_withhold)
    logged: list[str] = []
    token = _withheld.set(logged)
    try:
        sender = apprise.Apprise(asset=_identity())
        if not sender.add(url):
            return f"{place} is not a URL that Apprise can use, or its service needs a package."
        deadline = time.monotonic() + _PATIENCE
        pauses = list(_PAUSES)
        while not sender.notify(text.body, text.title, urgency, body_format="text"):
            problem, passing = _diagnosis(logged)
            if not (passing and pauses and time.monotonic() < deadline):
                return f"{place} {problem}."
            logged.clear()
            time.sleep(pauses.pop(0))
    except Exception as error:  # Each of Apprise's plugins can fail in a way of its own.
        return f"{place} failed with {type(error).__name__}."
    finally:
        _withheld.reset(token)
    return None


def _identity() -> "AppriseAsset":
    from apprise import AppriseAsset

    asset = AppriseAsset()
    asset.app_id = asset.app_desc = "dpone-impact"
    # Sending stays in this thread, where its log lines are withheld.
    asset.async_mode = False
    return asset


def _diagnosis(logged: list[str]) -> tuple[str, bool]:
    """What went wrong, and whether asking again at once may help."""
    said = "\n".join(logged)
    if status := re.search(r"\berror=([45]\d\d)\b", said):
        return f"answered HTTP {status[1]}", status[1] >= "500" or status[1] in ("408", "429")
    if "connection error" in said.lower():
        return "could not be reached, or did not answer in time", True
    return "did not accept the message", True


def _withhold(record: logging.LogRecord) -> bool:
    if (logged := _withheld.get()) is None:
        return True
    logged.append(record.getMessage())
    return False
