import io

from dpone_impact_dagster.cli.status_line import StatusLine
from dpone_impact_dagster.model.waiting import watched_by
from tests.lineage.projects import dbt_graph, drop, effects


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown_on(stream, folder):
    with watched_by(StatusLine(stream)):
        effects(dbt_graph(folder, {"m": "select id from shop.orders"}), drop("id"))
    return [line for line in stream.getvalue().split("\r") if line]


def test_long_work_shows_on_a_terminal_and_is_wiped(tmp_path):
    reading, tracing = "Reading sources.dbt_manifest", "Tracing consumer 1 of 1"
    wiped = [reading, " " * len(reading), tracing, " " * len(tracing)]
    assert shown_on(Terminal(), tmp_path) == wiped
    assert shown_on(io.StringIO(), tmp_path) == []
