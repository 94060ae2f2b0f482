"""Setting up: the component's scaffold, and `init`."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from dpone_impact_dagster.project.init import project_schema
from tests.shop import cli, write

REPOSITORY = Path(__file__).parents[2]


@pytest.mark.parametrize("has_project_above", [False, True])
def test_the_component_is_scaffolded_and_loads(tmp_path, has_project_above):
    root = tmp_path / "host"
    if has_project_above:
        cli("init", "--engine", "duckdb", cwd=tmp_path)
    write(root / "host/__init__.py", "")
    write(root / "host/defs/__init__.py", "")
    script = """
import pathlib, dagster as dg, host.defs
from dagster.components.component_scaffolding import scaffold_object
root = pathlib.Path.cwd()
kind = "dpone_impact_dagster.SchemaImpactComponent"
scaffold_object(root / "host/defs/gate", kind, None, "yaml", root)
defs = dg.load_defs(host.defs, project_root=root)
print(*(key.to_user_string() for key in defs.resolve_all_asset_keys()))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert "impact/gate_verdict" in done.stdout.split(), done.stderr
    assert (root / "impact.yaml").exists() != has_project_above
    project = tmp_path if has_project_above else root
    assert "mode: observe" in (project / "impact.yaml").read_text()


def test_init_never_overwrites_and_its_schema_catches_a_misspelt_key(tmp_path):
    assert cli("init", "--engine", "snowflake", cwd=tmp_path).code == 0
    assert "exists already" in cli("init", cwd=tmp_path).err
    schema = json.loads(project_schema())
    for file in (tmp_path, REPOSITORY / "dpone_impact_dagster/demo/shop"):
        jsonschema.validate(yaml.safe_load((file / "impact.yaml").read_text()), schema)
    with pytest.raises(jsonschema.ValidationError, match="require_owner"):
        jsonschema.validate({"schema_impact": {"approval": {"require_owner": True}}}, schema)
