"""The board and its forms in Dagster's own UI. The test ticks the sensors itself."""

import os
import socket
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from dpone_impact_dagster.orchestration.stepper import stepping
from tests.engines import free_port
from tests.orchestration.locations import HEADER, NO_COMPUTE_LOGS
from tests.processes import eventually, running
from tests.shop import COLUMNS, DROP_NOTE, write

PATIENCE = 180_000
INSTANCE = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "compute_logs": NO_COMPUTE_LOGS,
    # With no queue, a run starts without the daemon.
    "run_coordinator": {"module": "dagster.core.run_coordinator", "class": "DefaultRunCoordinator"},
}


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def served(shop, tmp_path):
    """The stepper, the board's address, and the server's log."""
    shop.migration("drop_note", DROP_NOTE)
    file = write(shop.root / "location.py", HEADER + "defs = build_definitions(HERE)")
    home, port = write(tmp_path / "home/dagster.yaml", INSTANCE).parent, free_port()
    program, log = Path(sys.executable).with_name("dagster-webserver"), tmp_path / "ui.log"
    command = [program, "-f", file, "-a", "defs", "-h", "127.0.0.1", "-p", port]
    with stepping(file, home) as dagster:
        dagster.settle()
        with running(command, log, env=os.environ | {"DAGSTER_HOME": str(home)}):
            eventually(lambda: answers(port), log)
            yield dagster, f"http://127.0.0.1:{port}/assets/migration_board?view=events", log


# Dagster cannot run an event loop of its own beside Playwright's.
@pytest.mark.filterwarnings("ignore:coroutine .*shutdown_asyncgens")
def test_an_owner_rejects_from_the_board_and_then_finds_the_reason_on_it(page, shop, served):
    dagster, board, log = served
    page.set_default_timeout(PATIENCE)
    row = page.get_by_role("row").filter(has_text="drop note").first
    page.goto(board)
    expect(row).to_contain_text("Dashboards: lookup, margin", timeout=PATIENCE)
    reject = row.get_by_role("link", name="Reject")
    expect(reject).to_be_in_viewport()

    page.goto(reject.evaluate("link => link.href"))
    launch = page.get_by_role("button", name="Launch Run")
    expect(page.get_by_text("must not be None")).to_be_visible(timeout=PATIENCE)
    expect(launch).to_be_disabled()
    page.locator(".CodeMirror-line", has_text="by:").click()
    page.keyboard.press("End")
    page.keyboard.insert_text(" support")
    page.locator(".CodeMirror-line").last.click()
    page.keyboard.insert_text("Not yet: see ticket #4521 for the date")
    launch.click()
    page.wait_for_url("**/runs/**")
    run_id = page.url.partition("?")[0].rpartition("/")[2]
    page.goto("about:blank")
    eventually(lambda: dagster.instance.get_run_by_id(run_id).is_finished, log)

    dagster.settle()
    page.goto(board)
    expect(row).to_contain_text("Rejected", timeout=PATIENCE)
    expect(row).to_contain_text("4521 for the date")
    assert shop.columns() == COLUMNS
