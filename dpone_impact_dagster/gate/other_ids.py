"""The ids that one unedited script can have: in another environment, or when it was applied."""

from collections.abc import Iterator
from contextlib import suppress

from dpone_impact_dagster.changes.formats.files import script_text
from dpone_impact_dagster.changes.formats.scripts import first_release_id
from dpone_impact_dagster.dialects.registry import KNOWN_ENGINES
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.model.documents import read_bytes
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.project.project import MigrationFile, Project


def unread_id(file: MigrationFile) -> str:
    """For a script that is marked as applied although it cannot be read."""
    return fingerprint(read_bytes(file.path).hex())


def former_ids(project: Project, file: MigrationFile) -> Iterator[str]:
    """As it was read for another engine, by the first release, or not at all."""
    yield unread_id(file)
    text = script_text(file.path)
    for engine in KNOWN_ENGINES:
        with suppress(InputError):
            yield project.read_migration(file, engine).pack_id
        if pack_id := first_release_id(text, engine):
            yield pack_id


def id_in_environment(project: Project, environment: str, proposal: Proposal) -> str:
    """Each environment fills in placeholders with its own values."""
    file, engine = proposal.file, proposal.migration.engine
    if not (file.is_script and proposal.target.placeholders):
        return proposal.pack_id
    try:
        there = Project(project.file, environment).read_migration(file, engine).pack_id
    except InputError:
        return proposal.pack_id
    return proposal.pack_id if there == project.read_migration(file, engine).pack_id else there
