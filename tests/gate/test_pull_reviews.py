"""GitHub's reviews as decisions, against a stand-in for its API on loopback."""

import json
import subprocess
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, urlsplit

import pytest

from dpone_impact_dagster.model.times import utc_now
from tests.shop import DROP_NOTE


class GitHub(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        reply = {"user": {"login": "author"}, "head": {"sha": self.server.head}}
        if address.path == "/repos/shop/dw/pulls/7/reviews":
            size, page = (int(parse_qs(address.query)[key][0]) for key in ("per_page", "page"))
            reply = self.server.reviews[size * (page - 1) : size * page]
        self.send_response(200 if address.path.startswith("/repos/shop/dw/pulls/7") else 404)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


class Pull:
    """A branch that drops a column, which CI planned an hour ago."""

    def __init__(self, shop, server):
        self.shop, self.server = shop, server
        shop.policy(owners={"finance": {"members": ["@ana", "@author", "stranger"]}})
        self.git("init", "-b", "main")
        self.git("commit", "--allow-empty", "-m", "Start")
        self.git("checkout", "-b", "drop")
        shop.migration("drop", DROP_NOTE)
        self.git("add", "migrations")
        self.git("commit", "-m", "Drop the notes")
        server.head, server.reviews = self.git("rev-parse", "HEAD"), []
        gate = shop.gate(clock=lambda: utc_now() - timedelta(hours=1))
        gate.plan(gate.proposal("drop"))

    def git(self, *words):
        command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *words]
        return subprocess.check_output(command, cwd=self.shop.root, text=True).strip()

    def review(self, login, state="APPROVED", minutes_ago=30, **fields):
        review = {
            "user": {"login": login},
            "state": state,
            "body": "",
            "commit_id": self.server.head,
            "submitted_at": f"{utc_now() - timedelta(minutes=minutes_ago):%Y-%m-%dT%H:%M:%SZ}",
            "html_url": f"https://github.example/pull/7#review-{len(self.server.reviews)}",
        } | fields
        self.server.reviews.append(review)
        return review

    def job(self):
        return self.shop.cli("review", "--base", "main", "--gate", "--reviews")


@pytest.fixture
def pull(shop, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), GitHub) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("GITHUB_REPOSITORY", "shop/dw")
        monkeypatch.setenv("GITHUB_REF", "refs/pull/7/merge")
        monkeypatch.setenv("GITHUB_TOKEN", "token")
        monkeypatch.setenv("no_proxy", "*")
        yield Pull(shop, server)
        server.shutdown()


def test_an_approval_on_the_second_page_counts_once_and_lets_it_apply(pull, shop):
    for _ in range(100):
        pull.review("ana", "COMMENTED")
    pull.review("ghost", user=None)
    pull.review("ana", "PENDING", submitted_at=None)
    approving = pull.review("Ana")
    pull.review("ana", "COMMENTED")
    pull.git("checkout", "--detach", "main")
    pull.git("merge", "--no-ff", "drop", "-m", "What GitHub checks out")
    assert [pull.job().code, pull.job().code] == [0, 0]
    (row,) = shop.gate().audit()
    assert (row.by, row.proof) == ("@Ana", f"GitHub review {approving['html_url']}")
    assert shop.apply("drop")["status"] == "applied"


@pytest.mark.parametrize(
    ("login", "fields", "why"),
    [
        ("author", {}, "their own pull request"),
        ("stranger", {}, "among its members"),
        ("finance", {}, "among its members"),
        ("ana", {"commit_id": "0" * 40}, "earlier commit"),
        ("ana", {"minutes_ago": 90}, "made after it"),
    ],
)
def test_an_approval_that_does_not_count_says_why(pull, login, fields, why):
    pull.review(login, **fields)
    result = pull.job()
    assert (result.code, why in result.text) == (2, True)


def test_an_approval_is_not_for_a_plan_that_has_changed_since(pull, shop):
    pull.review("ana")
    shop.add_consumer("newcomer", "growth", "note")
    assert [pull.job().code, pull.job().code] == [2, 2]


def test_an_approval_is_not_for_an_older_commit_whose_job_is_run_again(pull):
    pull.server.head = "1" * 40
    pull.review("ana")
    assert "has not checked out" in pull.job().text


def test_requested_changes_block_even_when_dismissed_until_that_person_approves(pull, shop):
    shop.approve("drop")
    objection = pull.review("ana", "CHANGES_REQUESTED", body="Month end")
    assert "Month end" in pull.job().text
    objection["state"] = "DISMISSED"
    assert pull.job().code == 2
    pull.review("ana", minutes_ago=10)
    assert pull.job().code == 0


def test_dismissing_an_approval_withdraws_it(pull):
    approving = pull.review("ana")
    assert pull.job().code == 0
    approving["state"] = "DISMISSED"
    assert pull.job().code == 2
    pull.review("ana", minutes_ago=10)
    assert pull.job().code == 0


def test_a_reply_of_another_shape_is_an_error(pull):
    pull.review("ana", submitted_at="yesterday")
    result = pull.job()
    assert (result.code, "cannot be read" in result.err) == (1, True)
