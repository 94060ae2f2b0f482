"""Further sources, installed as entry points and configured under `sources.plugins`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

from dpone_impact_dagster.lineage.names import Namer
from dpone_impact_dagster.lineage.nodes import Evidence, Node
from dpone_impact_dagster.lineage.sources import snapshots
from dpone_impact_dagster.lineage.sources.files import Unreadable
from dpone_impact_dagster.model.snapshots import Snapshot

GROUP = "dpone_impact.sources"


class SourcePlugin(Protocol):
    """What an entry point of the group `dpone_impact.sources` names: a module or an object."""

    def files(self, options: Mapping[str, Any]) -> Iterable[Path]:
        """The files that `read` would open. Sensors watch them, so this must be cheap."""

    def read(self, options: Mapping[str, Any], engine: str) -> Snapshot:
        """The consumers that this source knows. Any exception becomes a gap in the plan."""


def files(name: str, options: Mapping[str, Any]) -> list[Path]:
    try:
        return [Path(path) for path in _load(name).files(options)]
    except Exception:
        # Reading the source will fail too, and that is reported.
        return []


def read(
    name: str,
    options: Mapping[str, Any],
    known: Mapping[str, Node],
    evidence: Evidence,
    namer: Namer,
) -> None:
    try:
        snapshots.add(_load(name).read(options, namer.engine), known, evidence, namer)
    except Unreadable:
        raise
    except Exception as error:
        message = f"The source plugin {name!r} failed: {type(error).__name__}: {error}"
        raise Unreadable("failed", message) from None


def _load(name: str) -> SourcePlugin:
    from importlib.metadata import entry_points

    installed = entry_points(group=GROUP)
    if name not in installed.names:
        others = ", ".join(sorted(installed.names)) or "none"
        message = f"No source plugin named {name!r} is installed (installed: {others})."
        raise Unreadable("missing", message)
    plugin: SourcePlugin = installed[name].load()
    return plugin
