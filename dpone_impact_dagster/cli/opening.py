"""From a command's flags to a `Gate` and a proposal."""

from pathlib import Path

from dpone_impact_dagster.cli.output import refuse_to_overwrite
from dpone_impact_dagster.gate import Gate, HandedPlan, Hints, Proposal
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.targets import read_connection


def project_near(path: str | Path | None, environment: str | None) -> Project:
    return Project.around(Path(path) if path else None, environment)


def gate_near(path: str | Path | None, environment: str | None) -> Gate:
    return Gate(project_near(path, environment))


def hints(
    manifest: Path | None,
    engine: str | None = None,
    connection: Path | None = None,
    handed: HandedPlan | None = None,
) -> Hints:
    if connection and not engine:
        engine = read_connection(connection).type
    if handed and handed.plan and not engine:
        engine = handed.plan.target.sink_type
    pointers = tuple(handed.pointers) if handed else ()
    return Hints(manifest=manifest, pointers=pointers, engine=engine, connection=connection)


def opened(
    migration: str, environment: str | None, known: Hints, output: Path | None = None
) -> tuple[Gate, Proposal]:
    gate = gate_near(migration, environment)
    proposal = gate.proposal(migration, known)
    refuse_to_overwrite(
        output, proposal.file.path, proposal.manifest, known.connection, gate.project.file
    )
    return gate, proposal
