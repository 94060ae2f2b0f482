import json
import logging
import re
import socket
from collections import defaultdict
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from xml.sax.saxutils import unescape

import pytest
from apprise.plugins.slack import NotifySlack

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.impact.policy import Team
from dpone_impact_dagster.model.times import utc_now
from dpone_impact_dagster.notify import delivery as notifying
from dpone_impact_dagster.notify.delivery import notify, undelivered
from dpone_impact_dagster.report.briefing import Briefing, Choices
from dpone_impact_dagster.report.reach import short_name
from tests.report.plans import (
    NOW,
    POLICY,
    SYNTAX,
    approval_of,
    consumer,
    made_of,
    plan_of,
    shop,
    warehouse,
)
from tests.shop import DROP_NOTE, Shop

LINK = "http://localhost:3000/approve?a=1&b=2"
SECRET = "hunter2hunter2"


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.inbox[self.path.split("/")[1]].append(body)
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def only_loopback_and_no_waiting(monkeypatch):
    resolve = socket.getaddrinfo

    def loopback(host, *args, **kwargs):
        assert host == "127.0.0.1"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(notifying, "_PAUSES", (0, 0))


@pytest.fixture
def server():
    """Keeps what is posted under the first part of its path, and answers `statuses`, then 200."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.inbox, server.statuses = defaultdict(list), []
        server.address = f"127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def dead_address():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def history(tmp_path):
    """Reads the store afresh, as another process would."""
    return lambda now=NOW: History(Store(tmp_path), lambda: now)


@pytest.fixture
def tell(history):
    def tell(plan, policy, event="planned", minute=0, detail=""):
        now = NOW + timedelta(minutes=minute)
        return notify(
            history(now), plan, policy, event, Briefing(choices=Choices(review_link=LINK)), detail
        )

    return tell


def with_channels(**channels):
    return POLICY.but(owners={name: Team(channel=url) for name, url in channels.items()})


def hooked(server, *owners):
    return with_channels(**{owner: f"json://{server.address}/{owner}" for owner in owners})


def test_each_affected_owner_hears_of_their_own_consumers_only(server, tell):
    plan = shop()
    tell(plan, hooked(server, "finance", "growth", "ingest", "legal"))
    everyone = (*plan.impacted_consumers, *plan.stale_consumers, *plan.impacted_writers)
    assert server.inbox.keys() == {"finance", "growth", "ingest"}
    for owner, (sent,) in server.inbox.items():
        assert {e.id for e in everyone if f"• {short_name(e.id)} (" in sent["message"]} == {
            e.id for e in everyone if e.owner == owner
        }
        assert LINK in sent["message"]
    assert server.inbox["finance"][0]["title"] == "0007_orders in production needs your approval"
    assert server.inbox["growth"][0]["title"] == "0007_orders in production is planned"


def test_an_owner_hears_once_for_each_plan_and_event(server, tell):
    policy, first, second = hooked(server, "finance"), shop(), plan_of([consumer("new")])
    for plan, event in [(first, "planned"), (second, "planned"), (second, "failed")] * 2:
        tell(plan, policy, event, detail="The disk is full." if event == "failed" else "")
    tell(second, policy, "applied")
    sent = server.inbox["finance"]
    assert [message["type"] for message in sent] == ["info", "info", "failure", "success"]
    assert sent[2]["message"].startswith("The disk is full.")


def test_each_emergency_is_announced_to_every_owner(server, tell, history):
    plan, policy = shop(), hooked(server, "finance", "legal")
    tell(plan, policy, "emergency", detail="Outage")
    tell(plan, policy, "emergency", detail="Outage")
    again = {
        "impact_plan_id": plan.impact_plan_id,
        "approval": approval_of(plan, "on-call", emergency=True),
    }
    history(NOW + timedelta(minutes=90)).add(
        RecordKind.APPROVED, plan.migration, plan.pack_id, **again
    )
    tell(plan, policy, "emergency", minute=90, detail="Still down")
    for owner in ("finance", "legal"):
        reasons = [sent["message"].splitlines()[0] for sent in server.inbox[owner]]
        assert reasons == ["Reason: Outage", "Reason: Still down"]


def test_hundreds_of_consumers_make_a_short_message_with_the_worst_first(server, tell):
    plan = warehouse()
    tell(plan, hooked(server, "team-3"))
    text = server.inbox["team-3"][0]["message"]
    assert len(re.findall(r"• board_\d+ \(dashboard\) will break", text)) == 10
    assert f"and {len(plan.consumers_by_owner()['team-3']) - 10} more" in text
    assert len(text) < 2000


@pytest.mark.parametrize(
    ("statuses", "requests", "error"),
    [
        ([503, 429], 3, None),
        ([503] * 5, 3, "owners.finance.channel answered HTTP 503."),
        ([404], 1, "owners.finance.channel answered HTTP 404."),
    ],
)
def test_only_a_passing_failure_is_retried_at_once(server, tell, statuses, requests, error):
    server.statuses += statuses
    (delivery,) = tell(shop(), hooked(server, "finance"))
    assert (len(server.inbox["finance"]), delivery.error) == (requests, error)


def test_a_dead_endpoint_is_shown_until_it_works_and_holds_up_no_one(
    server, dead_address, tell, history, monkeypatch
):
    plan = shop()
    policy = with_channels(
        finance="json://${HOOK}/finance", growth=f"json://{server.address}/growth"
    )
    monkeypatch.setenv("HOOK", dead_address)
    tell(plan, policy)
    (waiting,) = undelivered(history(), plan)
    assert waiting.error.startswith("owners.finance.channel could not be reached")
    monkeypatch.setenv("HOOK", server.address)
    tell(plan, policy, minute=1)
    assert undelivered(history(), plan) == []
    assert {owner: len(sent) for owner, sent in server.inbox.items()} == {"finance": 1, "growth": 1}


@pytest.mark.parametrize(
    ("channel", "status", "problem"),
    [
        ("json://me:{secret}@{live}/{secret}?+key={secret}", 200, None),
        ("json://me:{secret}@{live}/{secret}?+key={secret}", 403, "HTTP 403"),
        ("json://me:${{TOKEN}}@{dead}/${{TOKEN}}", 200, "could not be reached"),
        ("nosuchservice://{secret}", 200, "not a URL that Apprise can use"),
        ("{secret}", 200, "not a URL that Apprise can use"),
        ("json://{live}/{secret}/${{UNSET_TOKEN}}", 200, "UNSET_TOKEN is not set"),
    ],
)
def test_a_channel_reaches_no_plan_record_or_log(
    server, dead_address, tell, history, tmp_path, caplog, monkeypatch, channel, status, problem
):
    monkeypatch.setenv("TOKEN", SECRET)
    caplog.set_level(logging.DEBUG)
    server.statuses.append(status)
    url = channel.format(secret=SECRET, live=server.address, dead=dead_address)
    policy = with_channels(finance=url)
    plan = shop(policy)
    history().store.save_plan(plan)
    (delivery,) = tell(plan, policy)
    assert problem in delivery.error if problem else delivery.error is None
    kept = "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert '"notified"' in kept
    assert SECRET not in kept + caplog.text + repr(delivery)


def test_a_damaged_store_is_reported_and_raises_nothing(server, tell, tmp_path):
    policy = hooked(server, "finance")
    tell(shop(), policy)
    (record,) = tmp_path.rglob("*notified*")
    record.write_text("{")
    (delivery,) = tell(shop(), policy)
    assert record.name in delivery.error
    assert len(server.inbox["finance"]) == 1


@pytest.mark.parametrize("text", SYNTAX)
def test_slack_is_sent_no_mention_link_or_markup_but_our_own_link(server, tell, monkeypatch, text):
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{server.address}/slack")
    policy = with_channels(**{text: "slack://T000/B000/c000"})
    (delivery,) = tell(made_of(text), policy, detail=text)
    assert delivery.error is None
    (sent,) = server.inbox["slack"]
    (card,) = sent["attachments"]
    assert sent["mrkdwn"] is False
    assert LINK in unescape(card["text"])
    words = unescape(card["title"] + card["text"]).replace(LINK, "")
    assert not re.search(r"[<>\x00-\x09\x0b-\x1f\x9b\u202e]|@\w|://|\]\(|www\.", words)


def test_news_of_an_apply_is_sent_again_after_a_pause_and_then_no_more(tmp_path, server):
    shop = Shop(tmp_path)
    shop.policy(owners={"finance": {"channel": f"json://{server.address}/finance"}})
    shop.migration("drop", DROP_NOTE)
    shop.approve("drop")
    server.statuses += [403, 403]
    shop.apply("drop")
    counts = []
    for minutes in (1, 6, 12, 17, 120):
        shop.gate(clock=lambda m=minutes: utc_now() + timedelta(minutes=m)).send_again()
        counts.append(len(server.inbox["finance"]))
    assert counts == [1, 2, 2, 3, 3]
    assert server.inbox["finance"][-1]["title"].endswith("was applied")
