"""Which files in a folder are migrations, in what order, and reading one."""

import re
from pathlib import Path

from dpone_impact_dagster.changes.formats.packs import SCHEMA_VERSION, parse_pack
from dpone_impact_dagster.changes.formats.scripts import marked_engine, parse_script
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.model.documents import read_json, read_text
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.migration import Migration

# `1_x.down.sql` of golang-migrate and its like, Diesel's `down.sql`, and Flyway's `U1__x.sql`.
_UNDO = re.compile(r"(?i:(?:.*\.)?(?:down|undo|rollback))|U\d[\d._]*?(?:__.*)?")
# Flyway runs its baselines only on an empty database, and its callbacks around every migration.
_FLYWAY_OTHER = re.compile(
    r"B\d[\d._]*__.*|(?:before|after)(?:Each)?"
    r"(?:Migrate|Repeatables|Versioned|Undo|Clean|Info|Validate|Baseline|Repair|Connect)\w*"
)
_FLYWAY_VERSION = re.compile(r"[Vv](\d+(?:[._]\d+)*)(?=__|$)")
_PACK_FAMILY = SCHEMA_VERSION.rpartition(".")[0]


def read_migration(path: Path, engine: str | None = None) -> Migration:
    """Read a dpone pack or a SQL script. A pack names its own engine."""
    name = migration_name(path)
    if _is_json(path):
        return parse_pack(read_json(path), name, path)
    text = read_text(path)
    if path.suffix.lower() != ".sql":
        raise InputError(f"{path}: expected a dpone pack (.json) or a SQL script (.sql)")
    if _UNDO.fullmatch(path.stem):
        raise InputError(
            f"{path}: its name says that it undoes a migration. "
            "To run its SQL, copy it into a new migration."
        )
    return parse_script(text, name, engine, source=path)


def migration_name(path: Path) -> str:
    return re.sub(r"(?i)\.up$", "", path.stem)


def declared_engine(path: Path) -> str | None:
    """The engine that the file itself names, if it does."""
    if not _is_json(path):
        return marked_engine(read_text(path))
    match read_json(path):
        case {"target": {"sink_type": str(engine)}}:
            return dialect_for(engine).engine or None
    return None


def is_migration_file(path: Path) -> bool:
    """A damaged pack counts as a migration, so that it is reported and not passed over."""
    if path.name.startswith((".", "~", "#")) or path.is_dir():
        return False
    if not _is_json(path):
        stem = path.stem
        return path.suffix.lower() == ".sql" and not (
            _UNDO.fullmatch(stem) or _FLYWAY_OTHER.fullmatch(stem)
        )
    try:
        document = read_json(path)
    except InputError:
        return _looks_like_pack(path)
    if not isinstance(document, dict):
        return False
    if "schema_version" in document:
        return str(document["schema_version"]).startswith(_PACK_FAMILY)
    return "pack_id" in document and ("ddl" in document or "phases" in document)


def natural_key(name: str) -> tuple[tuple[int, str], ...]:
    """Sorts V2 before V10, V1 before V1.1, and Flyway's repeatable `R__` files last."""
    chunks = re.split(r"(\d+)", name.casefold())
    if version := _FLYWAY_VERSION.match(name):
        chunks = ["v", *re.split(r"[._]", version[1]), "", name[version.end() :].casefold()]
    # Text sorts before any number, so a shorter version comes first.
    key = [(int(chunk), "") if chunk.isdecimal() else (-1, chunk) for chunk in chunks]
    return ((name.startswith("R__"), ""), *key, (-1, ""), (-1, name))


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _looks_like_pack(path: Path) -> bool:
    try:
        text = read_text(path)
    except InputError:
        return True
    return _PACK_FAMILY in text or '"desired_fingerprint"' in text or "pack" in path.name.lower()
