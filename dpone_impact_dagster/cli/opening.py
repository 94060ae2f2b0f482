"""From a command's flags to a `Gate` and a proposal."""

from pathlib import Path
from typing import NamedTuple

from dpone_impact_dagster.cli.options import the_migration
from dpone_impact_dagster.cli.output import refuse_to_overwrite
from dpone_impact_dagster.gate import Gate, HandedPlan, Hints, Proposal
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.targets import read_connection


class Asked(NamedTuple):
    """What a command is about: a migration, two dbt manifests, or both as one change."""

    named: str | None
    pack: str | None
    dbt_base: Path | None = None
    dbt_head: Path | None = None
    rollback: bool = False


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
    migration: str | Asked, environment: str | None, known: Hints, output: Path | None = None
) -> tuple[Gate, Proposal]:
    if isinstance(migration, Asked):
        return _opened_as_asked(migration, environment, known, output)
    gate = gate_near(migration, environment)
    return gate, proposal_in(gate, migration, known, output)


def proposal_in(gate: Gate, migration: str, known: Hints, output: Path | None) -> Proposal:
    proposal = gate.proposal(migration, known)
    refuse_to_overwrite(
        output, proposal.file.path, proposal.manifest, known.connection, gate.project.file
    )
    return proposal


def _opened_as_asked(
    asked: Asked, environment: str | None, known: Hints, output: Path | None
) -> tuple[Gate, Proposal]:
    if asked.dbt_head and not asked.dbt_base:
        raise InputError("--dbt-head needs --dbt-base, the manifest to compare it with.")
    if asked.rollback and asked.dbt_base:
        raise InputError("--rollback is for a migration, and takes no --dbt-base.")
    if asked.named or asked.pack or not asked.dbt_base:
        gate, migration = opened(the_migration(asked.named, asked.pack), environment, known, output)
        if not asked.dbt_base:
            return gate, gate.rollbacks.proposal(migration) if asked.rollback else migration
        proposal = gate.dbt.between(asked.dbt_base, asked.dbt_head, known, migration)
    else:
        gate = gate_near(asked.dbt_head, environment)
        proposal = gate.dbt.between(asked.dbt_base, asked.dbt_head, known)
    base = proposal.dbt.base_path if proposal.dbt else None
    refuse_to_overwrite(output, base, proposal.file.path, proposal.manifest, gate.project.file)
    return gate, proposal
