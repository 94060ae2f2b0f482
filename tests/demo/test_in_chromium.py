"""The README's walk through the demo, in the real UI under the real daemon."""

import sys
from contextlib import contextmanager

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


def test_from_the_blocked_verdict_through_the_link_to_the_changed_table(page, tmp_path):
    shop, port = tmp_path / "shop", free_port()
    warehouse = Database({"type": "duckdb", "path": "data/warehouse.duckdb"}, shop)
    page.set_default_timeout(PATIENCE)

    def has(kind):
        return Gate(Project.at(shop)).history.entries(RENAME, [kind])

    def shows(asset, text):
        page.goto(f"http://127.0.0.1:{port}/assets/{asset}?view=partitions&partition={RENAME}")
        expect(page.get_by_text(text, exact=True).first).to_be_visible(timeout=PATIENCE)

    with demo(shop, port) as log:
        eventually(lambda: has("observed"), log)
        shows("gate_verdict", "blocked")
        expect(page.get_by_text("exposure.shop.margin_review", exact=True)).to_be_visible()
        assert "unit_cost" in warehouse.columns("raw.order_items")

        page.goto(page.get_by_role("link", name="approve_job/playground").evaluate("a => a.href"))
        launch = page.get_by_role("button", name="Launch Run")
        expect(page.get_by_text("must not be None")).to_be_visible(timeout=PATIENCE)
        expect(launch).to_be_disabled()
        page.locator(".CodeMirror-line", has_text="approved_by").click()
        page.keyboard.press("End")
        page.keyboard.insert_text(" finance-analytics")
        launch.click()

        eventually(lambda: has("applied"), log)
        shows("applied_migration", "finance-analytics")
        assert "landed_cost" in warehouse.columns("raw.order_items")

    with demo(shop, port):
        shows("approval", "finance-analytics")
    assert len(has("started")) == 1
