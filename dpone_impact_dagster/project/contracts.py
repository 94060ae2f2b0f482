"""A project's contract files, and the target that each one describes."""

from functools import lru_cache
from pathlib import Path

from dpone_impact_dagster.contracts import Contract, read_contract
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.model.documents import read_bytes
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.connections import listed_target, sole_target
from dpone_impact_dagster.project.project import Project


def contract_in(path: Path) -> Contract:
    """Sensors ask on every tick, and validating is slow, so a file is read once for each edit."""
    return _contract_while(path, read_bytes(path))


@lru_cache(maxsize=4096)
def _contract_while(path: Path, content: bytes) -> Contract:
    return read_contract(path)


def contract_target(
    project: Project, contract: Contract, engine: str | None = None
) -> ProjectTarget:
    """By its folder's target, or else by the engine that is given or that its servers name."""
    engines = {dialect_for(engine).engine} if engine else {s.engine for s in contract.servers}
    listed = listed_target(project, "contracts", Path(contract.source))
    return listed or sole_target(project, engines, contract.source)
