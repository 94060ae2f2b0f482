"""See who a warehouse migration will hurt, hold it for approval, then apply it once."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dpone_impact_dagster.orchestration.assets.quality import check_load
    from dpone_impact_dagster.orchestration.component import SchemaImpactComponent
    from dpone_impact_dagster.orchestration.definitions import build_definitions
    from dpone_impact_dagster.orchestration.resources import TargetResource

__all__ = ["SchemaImpactComponent", "TargetResource", "build_definitions", "check_load"]

# Importing Dagster takes longer than a whole `plan`, so these load on first use.
_MODULES = {
    "SchemaImpactComponent": "component",
    "TargetResource": "resources",
    "build_definitions": "definitions",
    "check_load": "assets.quality",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.orchestration.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
