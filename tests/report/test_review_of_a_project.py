"""The comment, the page and the message, as the gate fills them in."""

import re
import shlex
import subprocess

import pytest

from dpone_impact_dagster.gate.authorship import authorship
from dpone_impact_dagster.report.messages import message
from tests.shop import DROP_NOTE, cli, consumer, write

BOARD = {"label": "Weekly takings", "url": "https://bi.example.com/boards/41 (new)"}


@pytest.fixture
def proposed(shop):
    takings = consumer("takings", "treasury", "note") | BOARD
    export = consumer("export", "ingest", "note") | {"type": "job"}
    shop.policy(sources={"manual": {"consumers": [takings, export]}})
    shop.migration("drop", f"-- Notes hold card numbers.\n{DROP_NOTE}")
    return shop


def test_the_comment_leads_with_the_harm_and_the_author_and_fits_a_screen(proposed):
    git = ["git", "-c", "user.name=Ana", "-c", "user.email=ana@example.com"]
    for words in (["init"], ["add", "migrations"], ["commit", "-m", "Drop the notes"]):
        subprocess.run([*git, *words], cwd=proposed.root, check=True, capture_output=True)
    seen, _, folded = proposed.cli("plan", "drop", "--format", "md").out.partition("<details>")
    assert re.search(r"Proposed by Ana \(commit \w+, Drop the notes\): Notes hold card", seen)
    assert "- export (job, ingest) will break" in seen
    assert "[Weekly takings](https://bi.example.com/boards/41%20%28new%29)" in seen
    assert len([line for line in seen.splitlines() if line]) <= 25
    assert "```mermaid" in folded


def test_both_commands_of_the_comment_work_from_another_folder(proposed):
    text = proposed.cli("plan", "drop", "--format", "md").out.replace("--by NAME", "--by ana")
    statuses = []
    for command in re.findall(r"(?m)^dpone-impact (.*)", text):
        assert cli(*shlex.split(command), cwd=proposed.root / "migrations").code == 0
        statuses.append(proposed.json("gate", "drop")["status"])
    assert statuses == ["allowed", "blocked"]


@pytest.mark.parametrize("form", ["md", "html"])
def test_an_applied_migration_says_so_and_asks_for_nothing(proposed, form):
    assert "Has not run" in proposed.cli("plan", "drop", "--format", form).out
    proposed.approve("drop")
    proposed.apply("drop")
    text = proposed.cli("plan", "drop", "--format", form).out
    assert re.search(r"Applied on [\d :-]+ UTC, approved by finance", text)
    assert "--by NAME" not in text


def test_the_message_alone_says_what_happens_to_the_dashboard_and_how_to_object(proposed):
    gate = proposed.gate()
    proposal = gate.proposal("drop")
    plan = gate.plan(proposal).plan
    body = message(plan, "treasury", "planned", gate.briefings.of(proposal, plan)).body
    assert "Why: Notes hold card numbers." in body
    assert "• Weekly takings (dashboard) will break: reads note https://bi.example.com/" in body
    assert "Object to it, which blocks it: dpone-impact reject drop --by NAME" in body


@pytest.mark.parametrize(
    ("name", "text", "why"),
    [
        ("a.sql", "\ufeff-- +goose Up\r\n-- One,\r\n-- two.\r\nSELECT 1; -- no", "One, two."),
        ("a.sql", "/*\n * One.\n */\nSELECT 1 /* no */", "One."),
        ("a.sql", "-- dpone-impact: engine duckdb\nSELECT 1", ""),
        ("a.py", '# coding: utf-8\n"""One.\n\nRevision ID: 1\n"""', "One."),
    ],
)
def test_the_leading_comment_is_the_reason(tmp_path, name, text, why):
    assert authorship(write(tmp_path / name, text)).comment == why


def test_the_title_of_the_page_admits_missing_evidence(proposed):
    proposed.policy(sources={"dbt_manifest": "absent/manifest.json"})
    page = proposed.cli("plan", "drop", "--format", "html").out
    assert re.search("<title>.*evidence is missing from sources.dbt_manifest", page)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ({}, "it can be applied as soon as it is approved, unless you object first"),
        ({"approval": {"require_owners": True}}, "If you do nothing, it waits for you"),
        ({"mode": "observe"}, "it can be applied at any time"),
    ],
)
def test_the_message_says_what_silence_means(proposed, policy, words):
    proposed.policy(**policy)
    gate = proposed.gate()
    assert words in message(gate.plan(gate.proposal("drop")).plan, "treasury", "planned", None).body
