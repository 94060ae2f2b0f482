"""Writing the migration that takes consumers across a breaking change, and loading its table."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dpone_impact_dagster.changes import is_migration_file
from dpone_impact_dagster.conform.increments import Increment, load_new_rows
from dpone_impact_dagster.conform.layout import Layout, lay_out
from dpone_impact_dagster.conform.remedies import (
    Remedy,
    remedy_of_spec,
    spec_of_versions,
)
from dpone_impact_dagster.conform.rewrites import rewritten
from dpone_impact_dagster.conform.spec import Strategy, read_spec, sql_dialect
from dpone_impact_dagster.contracts.odcs.reading import is_contract_file
from dpone_impact_dagster.gate.contracts.registry import ContractProposal
from dpone_impact_dagster.gate.proposal import Hints
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.model.documents import read_bytes
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.connections import connect, listed_target, sole_target
from dpone_impact_dagster.project.project import Project


class Remedies:
    def __init__(self, project: Project, proposals: Proposals) -> None:
        self._project, self._proposals = project, proposals

    def write(self, path: Path, hints: Hints) -> Remedy:
        """`path` is a conform spec, a contract's new version, or a migration to rewrite."""
        read_bytes(path)
        if not (is_contract_file(path) or is_migration_file(path)):
            return remedy_of_spec(read_spec(path, hints.engine or self._target(path).type))
        proposal = self._proposals.read(self._project.locate(path), hints)
        dialect = sql_dialect(proposal.migration.engine)
        if isinstance(proposal, ContractProposal):
            old, new = proposal.revision.old, proposal.revision.new
            if not (old and new):
                raise InputError(f"{path} has no earlier version that it could be conformed with")
            return remedy_of_spec(spec_of_versions(old, new, dialect, path))
        return rewritten(
            proposal.migration,
            proposal.changes,
            lambda: connect(self._project, proposal.target, read_only=True),
            has_connection=bool(proposal.target.connection),
        )

    def layout(self, path: Path) -> Layout:
        spec = read_spec(path, self._target(path).type)
        if spec.strategy == Strategy.EXPAND_CONTRACT:
            raise InputError(
                f"{path}: expand_contract makes no table, so it is not for 'conformed'"
            )
        return lay_out(spec)

    def load(self, path: Path) -> Increment:
        """Add the raw rows that have arrived since the last load."""
        layout, target = self.layout(path), self._target(path)
        with connect(self._project, target) as database:
            return load_new_rows(database, layout, self._applied_elsewhere(target))

    def _applied_elsewhere(self, target: ProjectTarget) -> Iterator[str]:
        """The SQL of the migrations that another tool has applied, and no ledger records."""
        for file in self._project.migrations().values():
            if not (file.is_script and self._proposals.is_finished(file)):
                continue
            with suppress(InputError):  # an old script need not be readable
                proposal = self._proposals.read(file)
                stage = self._proposals.status(proposal).stage
                if stage.is_applied and proposal.target.name == target.name:
                    yield from (statement.sql for statement in proposal.migration.statements)

    def _target(self, spec: Path) -> ProjectTarget:
        return listed_target(self._project, "conformed", spec) or sole_target(
            self._project, (), spec
        )
