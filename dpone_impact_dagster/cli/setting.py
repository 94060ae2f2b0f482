"""From a command's flags to a workbench and a proposal."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dpone_impact_dagster.cli.output import refuse_to_overwrite, say
from dpone_impact_dagster.gate.plan_files import HandedPlan
from dpone_impact_dagster.gate.proposals import Hints, Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.project.project import Project


def workbench(near: str | Path | None, environment: str | None) -> Workbench:
    return Workbench(Project.around(Path(near) if near else None, environment))


def hints(
    manifest: Path | None,
    engine: str | None = None,
    connection: Path | None = None,
    handed: HandedPlan | None = None,
) -> Hints:
    if connection and not engine:
        from dpone_impact_dagster.targets import read_connection

        engine = read_connection(connection).type
    if handed and handed.plan and not engine:
        engine = handed.plan.target.sink_type
    pointers = tuple(handed.pointers) if handed else ()
    return Hints(manifest=manifest, pointers=pointers, engine=engine, connection=connection)


def opened(
    migration: str, environment: str | None, known: Hints, output: Path | None = None
) -> tuple[Workbench, Proposal]:
    bench = workbench(migration, environment)
    proposal = bench.proposal(migration, known)
    read = (proposal.path, proposal.manifest, known.connection, bench.project.file)
    refuse_to_overwrite(output, *read)
    return bench, proposal


@contextmanager
def if_writable() -> Iterator[None]:
    """Reviewing needs no write access, so a store that refuses a note is only mentioned."""
    try:
        yield
    except ImpactError as error:
        if error.code != "evidence_unreachable":
            raise
        say(f"Not recorded. {error}")
