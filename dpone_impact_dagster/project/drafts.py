"""A first contract for a table, from the live table or from its dbt source."""

import re
from collections.abc import Sequence
from pathlib import Path

from dpone_impact_dagster.conform.spec import table_named
from dpone_impact_dagster.contracts import draft_contract, draft_from_dbt_source
from dpone_impact_dagster.evidence.store import write_whole
from dpone_impact_dagster.gate.proposals import Hints
from dpone_impact_dagster.model.documents import read_json
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.project.connections import opened
from dpone_impact_dagster.project.contracts import sole_home, with_connection
from dpone_impact_dagster.project.project import Project


def drafted(project: Project, name: str, hints: Hints, dbt_manifest: Path | None) -> str:
    if dbt_manifest:
        manifest, catalog = read_json(dbt_manifest), dbt_manifest.with_name("catalog.json")
        if not isinstance(manifest, dict):
            raise InputError(f"{dbt_manifest}: expected dbt's manifest.json")
        return draft_from_dbt_source(
            manifest, name, read_json(catalog) if catalog.is_file() else None
        )
    engines = {hints.engine} if hints.engine else set()
    home = with_connection(sole_home(project, engines, name), hints.connection)
    with opened(project, home.name, home.target, read_only=True) as target:
        table = table_named(name, target.dialect, "the table")
        if (shape := target.shape(table)) is None:
            raise InputError(f"{home.name} has no table {table}")
    return draft_contract(table, shape, home.target.type)


def start_contracts(
    project: Project, names: Sequence[str], hints: Hints, dbt_manifest: Path | None
) -> list[Path]:
    """Draft each into `contracts/`, and list that folder in a newly written project file."""
    texts = {}
    for name in names:
        stem = re.sub(r"[^\w.-]", "_", name)
        texts[project.root / f"contracts/{stem}.odcs.yaml"] = drafted(
            project, name, hints, dbt_manifest
        )
    for file, text in texts.items():
        if not file.exists():
            write_whole(file, text.encode())
    if not project.config.contracts:
        write_whole(project.file, project.file.read_bytes() + b"\ncontracts: [contracts]\n")
    return list(texts)
