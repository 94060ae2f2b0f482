"""Telling a migration by its file, naming it, and reading it."""

import re
from collections.abc import Mapping
from pathlib import Path

from dpone_impact_dagster.changes.formats.markers import marked_engine
from dpone_impact_dagster.changes.formats.packs import SCHEMA_VERSION, parse_pack
from dpone_impact_dagster.changes.formats.scripts import parse_script
from dpone_impact_dagster.changes.formats.sidecars import should_execute, sidecar_of, sidecar_path
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.model.documents import read_bytes, read_json, read_text
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.migration import Migration

PRISMA_LOCK = "migration_lock.toml"
SortKey = tuple[tuple[int, str], ...]

# `1_x.down.sql` of golang-migrate and its like, Diesel's `down.sql`, and Flyway's `U1__x.sql`.
_UNDO = re.compile(r"(?i:(?:.*\.)?(?:down|undo|rollback))|U\d[\d._]*?(?:__.*)?")
# Flyway runs its baselines only on an empty database, and its callbacks around every migration.
_FLYWAY_BASELINE = re.compile(r"B\d[\d._]*__.*")
_FLYWAY_CALLBACK = re.compile(
    r"(?:createSchema|(?:before|after)(?:Each)?(?:Migrate|Repeatables|Versioned|Undo|Clean|Info"
    r"|Validate|Baseline|Repair|Connect|CreateSchema|Deploy|Prepare|Diff|Generate|Model|Check)"
    r"\w*?)(?:__.*)?"
)
_IN_CODE = re.compile(
    r"(?:V\d[\d._]*|R)__.*\.(?:java|kt|scala|groovy|py|sh|bash|ps1|cmd|bat)"
    r"|\d+[_-].*(?<!_test)(?<!\.down)\.go"
)
_FLYWAY_VERSION = re.compile(r"[Vv](\d+(?:[._]\d+)*)(?=__|$)")
_PACK_FAMILY = SCHEMA_VERSION.rpartition(".")[0]


def read_migration(
    path: Path, engine: str | None = None, placeholders: Mapping[str, str] | None = None
) -> Migration:
    """Read a dpone pack or a SQL script. A pack names its own engine."""
    name = migration_name(path)
    if _is_json(path):
        return parse_pack(read_json(path), name, path)
    text = script_text(path)
    if is_code_migration(path):
        raise InputError(Code.MIGRATION_IN_CODE.finding(path).message)
    if path.suffix.lower() != ".sql":
        raise InputError(f"{path}: expected a dpone pack (.json) or a SQL script (.sql)")
    if _UNDO.fullmatch(path.stem):
        raise InputError(
            f"{path}: its name says that it undoes a migration. "
            "To run its SQL, copy it into a new migration."
        )
    if not should_execute(path, placeholders or {}):
        raise InputError(f"{path} is not to be run here: see shouldExecute in {sidecar_path(path)}")
    sidecar = sidecar_of(path)
    return parse_script(
        text,
        name,
        engine,
        source=path,
        placeholders=(placeholders or {}) if sidecar.placeholderReplacement else None,
        # Prisma and Diesel have no placeholders.
        strings_are_plain=is_named_by_folder(path),
        autocommit=not sidecar.executeInTransaction,
    )


def script_text(path: Path) -> str:
    if not (encoding := sidecar_of(path).encoding):
        return read_text(path)
    try:
        return re.sub(r"\r\n?", "\n", read_bytes(path).decode(encoding))
    except (LookupError, ValueError):
        raise InputError(
            f"{path}: cannot be read as {encoding}, which {sidecar_path(path).name} names"
        ) from None


def is_named_by_folder(path: Path) -> bool:
    """Prisma's `20240101_orders/migration.sql`, and Diesel's `2024-01-01_orders/up.sql`."""
    if path.name not in ("migration.sql", "up.sql"):
        return False
    folder = path.absolute().parent
    return folder.name[:1].isdecimal() or (folder.parent / PRISMA_LOCK).is_file()


def is_callback(path: Path) -> bool:
    return path.suffix.lower() == ".sql" and bool(_FLYWAY_CALLBACK.fullmatch(path.stem))


def is_code_migration(path: Path) -> bool:
    return bool(_IN_CODE.fullmatch(path.name))


def migration_name(path: Path) -> str:
    if is_named_by_folder(path):
        return path.absolute().parent.name
    return re.sub(r"(?i)\.up$", "", path.stem)


def declared_engine(path: Path) -> str | None:
    """The engine that the file itself names, if it does."""
    if not _is_json(path):
        return marked_engine(script_text(path))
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
            _UNDO.fullmatch(stem) or _FLYWAY_BASELINE.fullmatch(stem) or is_callback(path)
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


def natural_key(name: str) -> SortKey:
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
