"""The same definitions as a Dagster component, for projects that are built with `dg`."""

import os
from pathlib import Path

import dagster as dg

from dpone_impact_dagster.orchestration.definitions import build_definitions
from dpone_impact_dagster.project.init import write_project
from dpone_impact_dagster.project.project import PROJECT_FILE, nearest_project_file


class SchemaImpactScaffolder(dg.Scaffolder[dg.Model]):
    def scaffold(self, request: dg.ScaffoldRequest[dg.Model]) -> None:
        root = request.project_root or Path.cwd()
        if not (file := nearest_project_file([root, *root.parents])):
            write_project(root)
            file = root / PROJECT_FILE
            print(f"Wrote {file}. Check that it names your migrations and your dbt manifest.")
        project = Path(os.path.relpath(file, root)).as_posix()
        dg.scaffold_component(request, {"project": project, "key_prefix": "impact"})


@dg.scaffold_with(SchemaImpactScaffolder)
class SchemaImpactComponent(dg.Component, dg.Model, dg.Resolvable):
    """Holds each warehouse migration until the people it would hurt approve it, then applies it.

    The attributes are the arguments of `build_definitions`. `project` starts at the project root.
    """

    project: str = PROJECT_FILE
    environment: str | None = None
    key_prefix: str = ""
    group_name: str = "schema_impact"
    rebuild: str | None = None
    observe_cron: str = "0 6 * * *"
    check_cron: str = "30 * * * *"
    conform_cron: str = "0 * * * *"
    drift_cron: str = "45 * * * *"
    sensor_interval_seconds: int = 30
    default_status: str = "RUNNING"

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        options = {name: getattr(self, name) for name in SchemaImpactComponent.model_fields}
        return build_definitions(context.project_root / options.pop("project"), **options)
