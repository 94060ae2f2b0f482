"""Work that is shared among forks. pytest has threads, so the checks run in a new process."""

import os
import select
import signal
import subprocess
import sys
import threading
from contextlib import closing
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
    """However little the work is. Gives the items that forks have answered."""
    cores.SAMPLE, cores.MIN_SECONDS_PER_ITEM, cores.MIN_SECONDS_TO_FORK = 1, 0, 0
    os.sched_getaffinity = lambda _: {0, 1}
    collect, answered = cores.Cores._collect, []

    def noted(self):
        batch, answers = collect(self)
        answered.extend(batch if answers else ())
        return batch, answers

    cores.Cores._collect = noted
    return answered


def results(work):
    with closing(cores.Cores(work)) as shared:
        return sorted(shared.results(ITEMS))


def forks_find_what_one_process_finds(folder, answered):
    def radii():
        changes = [drop("fiscal_week", table=CALENDAR), add("quarter", table=CALENDAR)]
        for place in ("with_catalog", "without"):
            sources = Sources(dbt_manifest=str(folder / place / "manifest.json"))
            yield blast_radius(load_graph(sources, "duckdb"), changes)

    for place in ("with_catalog", "without"):
        (folder / place).mkdir()
        lineage_project.write(folder / place, 40)
    (folder / "without" / "catalog.json").unlink()
    cores.MAX_FORKS = 1
    alone = list(radii())
    assert not answered
    cores.MAX_FORKS = 2
    assert list(radii()) == alone
    assert len(answered) > 70
    assert any(task.columns for task in answered)
    assert len(alone[0].consumers) == 40


def a_fork_that_fails_costs_only_time():
    def killed(item):
        if os.getpid() != PARENT and item == 100:
            os.kill(os.getpid(), signal.SIGKILL)
        return -item

    assert results(killed) == [(item, -item) for item in ITEMS]
    with pytest.raises(ZeroDivisionError):
        results(lambda item: 1 / (item - 100))
    with pytest.raises(ChildProcessError):
        os.wait()


def forks_end_with_a_parent_that_is_killed():
    """One that stayed would keep the target's lock, which it has inherited."""
    reading, inherited = os.pipe()
    if not (parent := os.fork()):
        for _, worker in cores.Cores(lambda _: os.getpid()).results(ITEMS):
            if worker != os.getpid():
                os.kill(os.getpid(), signal.SIGKILL)
        os._exit(0)
    os.close(inherited)
    assert os.waitstatus_to_exitcode(os.waitpid(parent, 0)[1]) == -signal.SIGKILL
    assert select.select([reading], [], [], 120)[0]


def a_process_with_another_thread_does_not_fork():
    def workers():
        return {pid for _, pid in results(lambda _: os.getpid())}

    assert len(workers()) == 3
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    assert workers() == {PARENT}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's threads")
def test_in_a_new_process(tmp_path):
    command = [sys.executable, "-m", "tests.lineage.test_cores", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)


if __name__ == "__main__":
    forks_find_what_one_process_finds(Path(sys.argv[1]), always_fork())
    a_fork_that_fails_costs_only_time()
    forks_end_with_a_parent_that_is_killed()
    a_process_with_another_thread_does_not_fork()
