"""How soon the demo's board is ready, and how soon a click on Launch shows on it as applied.

Both are wall-clock times, so run it on an idle machine. It needs Chromium.
"""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright

RENAME, LAST = "002 rename unit cost", "005 conform contacts"
READY_WITHIN, APPLIED_WITHIN, RELOAD, GIVE_UP = 60, 20, 5, 150
ONLY_LOOPBACK = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


@contextmanager
def demo() -> Iterator[str]:
    """Yields the board's address once the UI is up."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-u", "-m", "dpone_impact_dagster.cli", "demo", "--port", port]
        with subprocess.Popen([*command, Path(folder, "shop")], stdout=subprocess.PIPE) as process:
            try:
                if not any(b"Dagster is running" in line for line in process.stdout or ()):
                    sys.exit("The demo did not start.")
                yield f"http://127.0.0.1:{port}/assets/migration_board?view=events"
            finally:
                process.terminate()
                process.communicate()


def row(page: Page, name: str = RENAME) -> Locator:
    return page.get_by_role("row").filter(has_text=name).first


def seconds_until(page: Page, board: str, name: str, words: str) -> float:
    """Reloads the board every few seconds, as an impatient person would."""
    start = time.monotonic()
    while time.monotonic() - start < GIVE_UP:
        page.goto(board)
        with suppress(AssertionError):
            expect(row(page, name)).to_contain_text(words, timeout=RELOAD * 1000)
            return time.monotonic() - start
    sys.exit(f"The board never said {words!r} of {name}.")


def approve(page: Page) -> None:
    page.goto(row(page).get_by_role("link", name="Approve").evaluate("a => a.href"))
    expect(page.get_by_text("must not be None")).to_be_visible(timeout=GIVE_UP * 1000)
    page.locator(".CodeMirror-line", has_text="approved_by").click()
    page.keyboard.press("End")
    page.keyboard.insert_text(" finance-analytics")
    page.get_by_role("button", name="Launch Run").click()
    page.wait_for_url("**/runs/**")


def main() -> None:
    with sync_playwright() as playwright, demo() as board:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=ONLY_LOOPBACK
        )
        page = browser.new_page()
        page.set_default_timeout(GIVE_UP * 1000)
        ready = seconds_until(page, board, RENAME, "Approve")
        print(f"The board is ready {ready:.0f} s after the UI (goal: {READY_WITHIN} s)")
        # The demo's own first runs would share the machine with the one that is timed.
        settled = ready + seconds_until(page, board, LAST, "Applied")
        print(f"The demo's safe migrations are all applied {settled:.0f} s after the UI")
        approve(page)
        applied = seconds_until(page, board, RENAME, "Applied")
        print(f"Applied shows {applied:.0f} s after Launch (goal: {APPLIED_WITHIN} s)")


if __name__ == "__main__":
    main()
