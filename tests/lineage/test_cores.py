"""Work that is shared among forks. pytest has threads, so the checks run in a new process."""

import os
import select
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from benchmarks import lineage_project
from dpone_impact_dagster.lineage import blast_radius, load_graph
from dpone_impact_dagster.lineage.trace import cores
from dpone_impact_dagster.model.sources import Sources
from dpone_impact_dagster.model.tables import TableName
from tests.lineage.projects import add, drop

PARENT, ITEMS = os.getpid(), range(300)
CALENDAR = TableName("calendar", "raw")


def always_fork():
    """However little the work is. Each fork then answers before its parent can claim any."""
    cores.SAMPLE, cores.MIN_SECONDS_PER_ITEM, cores.MIN_SECONDS_PER_PROCESS = 1, 0, 1e-12
    os.sched_getaffinity = lambda _: {0, 1}
    forked, forks = cores._forked, []

    @contextmanager
    def first(results):
        with forked(results) as answer:
            forks.append(select.select([answer], [], []))
            yield answer

    cores._forked = first
    return forks


def forks_find_what_one_process_finds(folder, forks):
    def radii():
        changes = [drop("fiscal_week", table=CALENDAR), add("quarter", table=CALENDAR)]
        for place in ("with_catalog", "without"):
            sources = Sources(dbt_manifest=str(folder / place / "manifest.json"))
            yield blast_radius(load_graph(sources, "duckdb"), changes)

    for place in ("with_catalog", "without"):
        (folder / place).mkdir()
        lineage_project.write(folder / place, 40)
    (folder / "without" / "catalog.json").unlink()
    cores.MAX_PROCESSES = 1
    alone = list(radii())
    assert not forks
    cores.MAX_PROCESSES = 2
    assert list(radii()) == alone
    assert len(forks) > 5
    assert len(alone[0].consumers) == 40


def a_fork_that_fails_costs_only_time():
    def killed(item):
        if os.getpid() != PARENT and item == 100:
            os.kill(os.getpid(), signal.SIGKILL)
        return -item

    assert sorted(cores.on_all_cores(killed, ITEMS)) == [(item, -item) for item in ITEMS]
    with pytest.raises(ZeroDivisionError):
        list(cores.on_all_cores(lambda item: 1 / (item - 100), ITEMS))
    with pytest.raises(ChildProcessError):
        os.wait()


def a_process_with_another_thread_does_not_fork():
    def workers():
        return {pid for _, pid in cores.on_all_cores(lambda _: os.getpid(), ITEMS)}

    assert len(workers()) == 2
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    assert workers() == {PARENT}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's threads")
def test_in_a_new_process(tmp_path):
    command = [sys.executable, "-m", "tests.lineage.test_cores", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)


if __name__ == "__main__":
    forks_find_what_one_process_finds(Path(sys.argv[1]), always_fork())
    a_fork_that_fails_costs_only_time()
    a_process_with_another_thread_does_not_fork()
