"""A first contract for a table, from the live table or from its dbt source."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster.contracts import draft_contract, draft_from_dbt_source
from dpone_impact_dagster.model.documents import read_json, write_whole
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.project.connections import connect, sole_target
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.targets import read_connection


def draft_of_source(dbt_manifest: Path, name: str) -> str:
    manifest, catalog = read_json(dbt_manifest), dbt_manifest.with_name("catalog.json")
    if not isinstance(manifest, dict):
        raise InputError(f"{dbt_manifest}: expected dbt's manifest.json")
    return draft_from_dbt_source(manifest, name, read_json(catalog) if catalog.is_file() else None)


def draft_of_table(project: Project, name: str, engine: str | None, connection: Path | None) -> str:
    if connection and not engine:
        engine = read_connection(connection).type
    target = sole_target(project, [engine] if engine else [], name).connected_by(connection)
    with connect(project, target, read_only=True) as database:
        table = database.dialect.parse_table(name, "the table")
        if (shape := database.shape(table)) is None:
            raise InputError(f"{target.name} has no table {table}")
        shape = replace(shape, primary_key=database.primary_key(table))
    return draft_contract(table, shape, target.type)


def start_contracts(project: Project, drafts: Mapping[str, str]) -> list[Path]:
    """Write each table's draft into `contracts/`, and list that in a newly written project file."""
    files = []
    for name, text in drafts.items():
        stem = re.sub(r"[^\w.-]", "_", name)
        files.append(project.root / f"contracts/{stem}.odcs.yaml")
        if not files[-1].exists():
            write_whole(files[-1], text.encode())
    if not project.config.contracts:
        write_whole(project.file, project.file.read_bytes() + b"\ncontracts: [contracts]\n")
    return files
