"""What a file beside a script says of it: Flyway's `.sql.conf`, and Diesel's `metadata.toml`."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from dpone_impact_dagster.changes.formats.placeholders import fill
from dpone_impact_dagster.model.documents import first_repeat, read_text
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.settings import Settings, read_settings

_INNERMOST = re.compile(r"\(([^()]*)\)")
_LONGEST_CONDITION = 2000


class Sidecar(Settings):
    """The keys are Flyway's."""

    executeInTransaction: bool = True
    placeholderReplacement: bool = True
    shouldExecute: str = "true"
    encoding: str | None = None


def sidecar_path(script: Path) -> Path:
    return script.with_name("metadata.toml" if script.name == "up.sql" else f"{script.name}.conf")


def sidecar_of(script: Path) -> Sidecar:
    if not (path := sidecar_path(script)).is_file():
        return Sidecar()
    written = _diesel(path) if path.suffix == ".toml" else _flyway(path)
    return read_settings(written, Sidecar, path)


def should_execute(script: Path, placeholders: Mapping[str, str]) -> bool:
    condition = fill(sidecar_of(script).shouldExecute, placeholders)
    source = f"{sidecar_path(script)}: shouldExecute"
    if "${" in condition:
        raise InputError(
            f"{source}: {condition} holds a placeholder that has no value. Give it one under "
            "the target's `placeholders` in impact.yaml."
        )
    if len(condition) > _LONGEST_CONDITION:
        raise InputError(f"{source}: longer than the limit of {_LONGEST_CONDITION:,} characters")
    while group := _INNERMOST.search(condition):
        condition = condition.replace(group[0], str(_holds(group[1], source)))
    return _holds(condition, source)


def _holds(condition: str, source: str) -> bool:
    alternatives = [
        [_term_holds(term.strip(), source) for term in alternative.split("&&")]
        for alternative in condition.split("||")
    ]
    return any(map(all, alternatives))


def _term_holds(term: str, source: str) -> bool:
    if term.lower() in ("true", "false"):
        return term.lower() == "true"
    if comparison := re.fullmatch(r"([^=()]*)(==|!=)([^=()]*)", term):
        return (comparison[1].strip() == comparison[3].strip()) == (comparison[2] == "==")
    raise InputError(f"{source}: expected true, false, A==B or A!=B, found {term[:60]!r}")


def _flyway(path: Path) -> dict[str, object]:
    pairs = []
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        if line and not line.startswith(("#", "!")):
            if not (pair := re.fullmatch(r"(\w+)\s*[=:]\s*(.*)", line)):
                raise InputError(f"{path}, line {number}: expected KEY=VALUE")
            pairs.append((pair[1], pair[2]))
    if repeated := first_repeat(key for key, _ in pairs):
        raise InputError(f"{path}: the key {repeated!r} is given twice")
    return dict(pairs)


def _diesel(path: Path) -> dict[str, object]:
    try:
        metadata = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    if not isinstance(in_transaction := metadata.get("run_in_transaction", True), bool):
        raise InputError(f"{path}: run_in_transaction: expected true or false")
    return {"executeInTransaction": in_transaction}
