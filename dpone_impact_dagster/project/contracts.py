"""A project's contract files, and the target that each one describes."""

from functools import lru_cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.contracts import Contract, read_contract
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.model.documents import read_bytes
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.project.config import TargetConfig
from dpone_impact_dagster.project.project import Project


class Home(Struct, frozen=True):
    """The target that holds a contract's tables."""

    name: str
    target: TargetConfig


def contract_in(path: Path) -> Contract:
    """Sensors ask on every tick, and validating is slow, so a file is read once for each edit."""
    return _contract_while(path, read_bytes(path))


@lru_cache(maxsize=4096)
def _contract_while(path: Path, content: bytes) -> Contract:
    return read_contract(path)


def home_of(
    project: Project, contract: Contract, engine: str | None = None, connection: Path | None = None
) -> Home:
    """By its folder's target, or else by the engine that is given or that its servers name."""
    file = Path(contract.source).resolve()
    for folder in project.folders("contracts"):
        if folder.target and project.path(folder.path).resolve() in (file, *file.parents):
            return with_connection(Home(folder.target, project.targets[folder.target]), connection)
    engines = {dialect_for(engine).engine} if engine else {s.engine for s in contract.servers}
    return with_connection(sole_home(project, engines, contract.source), connection)


def sole_home(project: Project, engines: set[str], source: object) -> Home:
    """The one target of any of these engines. No engine stands for all."""
    homes = [Home(n, t) for n, t in project.targets.items() if t.type in engines or not engines]
    homes = homes or [Home(engine, TargetConfig(type=engine)) for engine in sorted(engines)]
    if len(homes) != 1:
        choice = f"could be for {' or '.join(h.name for h in homes)}" if homes else "has no target"
        raise InputError(
            f"{source} {choice}. Pass --target-connection or --engine, or in impact.yaml list it "
            "as {path: ..., target: ...}."
        )
    return homes[0]


def with_connection(home: Home, connection: Path | None) -> Home:
    if connection is None:
        return home
    return Home(home.name, replace(home.target, connection=str(connection.resolve())))
