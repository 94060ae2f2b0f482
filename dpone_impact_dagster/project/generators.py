"""Having dpone write a pack, so that editing a manifest is enough to propose a migration."""

import tempfile
from pathlib import Path

from dpone_impact_dagster.changes import migration_name
from dpone_impact_dagster.model.documents import write_whole
from dpone_impact_dagster.model.errors import ImpactError, InputError
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.project.commands import filled_command, run_command
from dpone_impact_dagster.project.config import Generator
from dpone_impact_dagster.project.project import Project


def generators(project: Project) -> dict[str, Generator]:
    """By the name of the migration that each writes."""
    folders = [project.path(folder.path) for folder in project.folders("migrations")]
    for generator in project.config.generate:
        if not any(folder in project.path(generator.pack).parents for folder in folders):
            raise InputError(
                f"{project.file}: generate: {generator.pack} is in no folder under `migrations`"
            )
    return {migration_name(project.path(g.pack)): g for g in project.config.generate}


def generate(project: Project, generator: Generator) -> None:
    """When the command fails, the pack that is there is left alone."""
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "pack.json")
        values = {"manifest": str(project.path(generator.manifest)), "output": str(draft)}
        command = filled_command(generator.command, values, f"{project.file}: generate")
        problem = run_command(command, project.root, {})
        if problem or not draft.is_file():
            why = problem or "The command wrote no pack."
            raise ImpactError(Code.GENERATE_FAILED.finding(pack=generator.pack, why=why))
        write_whole(project.path(generator.pack), draft.read_bytes())
