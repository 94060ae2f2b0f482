"""The README's walk through the demo, in the real UI under the real daemon."""

import sys
from contextlib import contextmanager, suppress

from playwright.sync_api import expect

from dpone_impact_dagster.gate.service import Gate
from dpone_impact_dagster.project.project import Project
from tests.engines import Database, free_port
from tests.processes import eventually, running

RENAME = "002_rename_unit_cost"
PATIENCE = 120_000


@contextmanager
def demo(shop, port):
    log = shop.parent / "demo.log"
    log.write_text("")
    command = [sys.executable, "-m", "dpone_impact_dagster.cli", "demo", shop, "--port", port]
    with running(command, log):
        eventually(lambda: "Dagster is running" in log.read_text(), log)
        yield shop / ".dagster/dagster.log"


def test_from_the_board_through_a_rejection_and_an_approval_to_the_changed_table(page, tmp_path):
    shop, port = tmp_path / "shop", free_port()
    warehouse = Database({"type": "duckdb", "path": "data/warehouse.duckdb"}, shop)
    page.set_default_timeout(PATIENCE)
    rows = page.get_by_role("row").filter(has_text=RENAME.replace("_", " "))

    def has(kind):
        return Gate(Project.at(shop)).history.entries(RENAME, [kind])

    def board_says(words):
        def is_shown():
            page.goto(f"http://127.0.0.1:{port}/assets/migration_board")
            page.get_by_text("Every change to the warehouse").first.wait_for()
            with suppress(AssertionError):
                expect(rows.first).to_contain_text(words, timeout=15_000)
                return True

        eventually(is_shown, shop / ".dagster/dagster.log")

    def decide(verb, key, reason):
        page.goto(rows.get_by_role("link", name=verb).evaluate("a => a.href"))
        launch = page.get_by_role("button", name="Launch Run")
        expect(page.get_by_text("must not be None")).to_be_visible(timeout=PATIENCE)
        expect(launch).to_be_disabled()
        page.locator(".CodeMirror-line", has_text=key).click()
        page.keyboard.press("End")
        page.keyboard.insert_text(" finance-analytics")
        page.locator(".CodeMirror-line").last.click()
        page.keyboard.insert_text(reason)
        launch.click()

    with demo(shop, port) as log:
        eventually(lambda: has("observed"), log)
        board_says("Margin review")
        decide("Reject", "by:", "Not yet: see ticket #4521 for the date")
        eventually(lambda: has("rejected"), log)
        board_says("4521 for the date")
        assert "unit_cost" in warehouse.columns("raw.order_items")

        decide("Approve", "approved_by:", "The models are mended.")
        eventually(lambda: has("applied"), log)
        board_says("approved by finance-analytics")
        assert "landed_cost" in warehouse.columns("raw.order_items")

    with demo(shop, port):
        board_says("approved by finance-analytics")
    assert len(has("started")) == 1
