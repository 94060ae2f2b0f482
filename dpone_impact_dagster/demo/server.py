"""Starting Dagster for the shop, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
import webbrowser
from collections.abc import Callable
from pathlib import Path

from dpone_impact_dagster.demo.shop_files import DAGSTER_HOME
from dpone_impact_dagster.model.errors import ImpactError, InputError

_HOST = "127.0.0.1"
_WELCOME = """
Dagster is running. Its sensors plan the shop's migrations in the first half minute.

  1. Open the board: {url}/assets/migration_board?view=events
     002_rename_unit_cost waits for an approval, and the board says whom it would hurt.
  2. Follow its Approve link, type a name after approved_by, and launch.
  3. Go back to the board, and see it applied.

To propose a change of your own, save a .sql file in {shop}/migrations/warehouse.
Stop with Ctrl-C. Approvals are kept; remove {shop} to start afresh.
"""


def serve(shop: Path, port: int, say: Callable[[str], None]) -> None:
    if _answers(port):
        raise InputError(f"Port {port} is in use. Pick another with --port.")
    command = [sys.executable, "-m", "dagster", "dev", "--host", _HOST, "--port", str(port)]
    log = shop / DAGSTER_HOME / "dagster.log"
    say(f"Starting Dagster. Its log is {log}")
    # A shell's background job ignores SIGINT, and Dagster would inherit that and never stop.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with (
        log.open("ab") as output,
        subprocess.Popen(
            [*command, "--workspace", "workspace.yaml"],
            cwd=shop,
            env=os.environ | {"DAGSTER_HOME": str(shop / DAGSTER_HOME)},
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as dagster,
    ):
        try:
            while dagster.poll() is None and not _answers(port):
                time.sleep(0.2)
            if dagster.poll() is None:
                say(_WELCOME.format(url=f"http://{_HOST}:{port}", shop=shop))
                # With no desktop, a text browser would take over the terminal.
                if sys.stdout.isatty() and (sys.platform != "linux" or "DISPLAY" in os.environ):
                    webbrowser.open(f"http://{_HOST}:{port}/assets/migration_board?view=events")
            raise ImpactError(f"Dagster stopped with exit code {dagster.wait()}. Read {log}")
        except KeyboardInterrupt:
            say("Stopping Dagster.")
        finally:
            dagster.send_signal(signal.SIGINT)
            dagster.wait()


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
