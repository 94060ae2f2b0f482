"""The `dpone-impact` command."""

import gc
import sys


def main() -> None:
    # Modules and syntax trees are many small objects that live until the exit, and scanning them
    # is waste. So this comes before the imports.
    gc.set_threshold(500_000, 20, 100)
    from dpone_impact_dagster.cli.app import run
    from dpone_impact_dagster.cli.status_line import StatusLine
    from dpone_impact_dagster.model.waiting import watched_by

    with watched_by(StatusLine(sys.stderr)):
        exit_code = run(sys.argv[1:])
    # The same goes for the last collection, on the way out.
    gc.freeze()
    sys.exit(exit_code)
