"""Each part of Dagster that we use and it does not promise, so that an upgrade fails here first."""

import re
from importlib import import_module
from pathlib import Path

import dagster as dg
import pytest
import yaml

import dpone_impact_dagster

PACKAGE = Path(dpone_impact_dagster.__file__).parent
# By the one module that may use it.
NOT_PUBLIC = {
    "orchestration/host.py": [
        "dagster:RepositoryDefinition.asset_graph",
        "dagster:OpExecutionContext.get_step_execution_context",
        "dagster:DagsterInstance.get_latest_materialization_events",
        "dagster._core.definitions.reconstruct:ReconstructableJob.get_repository_definition",
    ],
    "orchestration/stepper.py": [
        "dagster:SensorDefinition.evaluate_tick",
        "dagster:DagsterInstance.all_logs",
        "dagster:DagsterInstance.get_ref",
        "dagster:DagsterEvent.step_failure_data",
        "dagster._core.definitions.reconstruct:ReconstructableRepository.get_reconstructable_job",
    ],
}
USES = [(adapter, name) for adapter, names in NOT_PUBLIC.items() for name in names]


def modules_with(pattern):
    sources = (file for file in PACKAGE.rglob("*.py") if re.search(pattern, file.read_text()))
    return {file.relative_to(PACKAGE).as_posix() for file in sources}


@pytest.mark.parametrize(("adapter", "name"), USES)
def test_it_is_still_there_and_only_its_adapter_uses_it(adapter, name):
    module, owner, member = re.split(r":|\.(?=\w+$)", name)
    assert hasattr(getattr(import_module(module), owner), member), dg.__version__
    assert modules_with(rf"\.{member}\b") == {adapter}


def test_only_an_adapter_imports_from_a_private_module():
    assert modules_with(r"\bdagster\._") <= set(NOT_PUBLIC)


def test_the_classes_that_the_demos_instance_names_are_still_there():
    settings = yaml.safe_load((PACKAGE / "demo/shop/setup/dagster.yaml").read_text())
    for part in ("run_coordinator", "run_launcher", "compute_logs"):
        assert hasattr(import_module(settings[part]["module"]), settings[part]["class"])
