"""What a project knows of a migration that its own text does not say."""

from msgspec.structs import replace

from dpone_impact_dagster.changes import migration_name, natural_key
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.evidence.status import applied_as
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.project.project import MigrationFile, Project


def applied_revision(history: History, file: MigrationFile, engine: str) -> Migration | None:
    """An ORM never runs a revision twice, and rendering a long history would take minutes."""
    if not (file.revision and applied_as(history, file.name)):
        return None
    record = history.records(file.name, (RecordKind.APPLIED, RecordKind.MARKED))[-1]
    return Migration(
        name=file.name,
        engine=engine,
        pack_id=record.pack_id,
        phases=(),
        warnings=(Code.NOT_RENDERED_AGAIN.finding(file.name),),
    )


def among_its_neighbours(
    project: Project, history: History, file: MigrationFile, migration: Migration
) -> Migration:
    """A script that has run needs no placeholders. One that has not may follow a program."""
    if short(migration.pack_id) in applied_as(history, file.name):
        return replace(migration, blockers=())
    programs = {
        p: why for p, why in project.passed_over().items() if why.has(Code.MIGRATION_IN_CODE)
    }
    if not programs:
        return migration
    orders = (other.order for other in project.migrations().values())
    previous = max((order for order in orders if order < file.order), default=())
    just_before = [
        why
        for path, why in programs.items()
        if previous < natural_key(migration_name(path)) < file.order
    ]
    return replace(migration, warnings=(*migration.warnings, *just_before))
