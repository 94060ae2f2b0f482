"""Looking around a team's repository, and writing a first `impact.yaml` for it."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from configparser import ConfigParser
from configparser import Error as ConfigError
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from pydantic.json_schema import models_json_schema

from dpone_impact_dagster.changes import is_migration_file
from dpone_impact_dagster.changes.formats.files import is_code_migration, is_named_by_folder
from dpone_impact_dagster.changes.formats.revisions import revision_in
from dpone_impact_dagster.dialects import dialect_for, engine_named
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.model.documents import at, read_document, read_text, write_whole
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.settings import read_settings
from dpone_impact_dagster.project.config import ProjectConfig, TargetConfig
from dpone_impact_dagster.project.engine_signs import engine_of
from dpone_impact_dagster.project.manifests import Manifest, beside, manifest_in
from dpone_impact_dagster.project.project import PROJECT_FILE
from dpone_impact_dagster.project.rendering import USUAL_COMMANDS

SCHEMA_FILE = ".dpone-impact/impact.schema.json"
_FOREIGN = {"node_modules", "dbt_packages", "site-packages", "venv", "target", "build", "dist"}
_NUMBERED = re.compile(r"(?i)v\d[\d._]*__.*|\d+[_.-].*")
# What Alembic's `path_separator` can name. Without one, it splits at spaces and commas.
_SEPARATORS = {"os": "[:;]", ":": ":", ";": ";", "newline": "\n"}
_LARGEST_MANIFEST = 1_000_000


class Repository(Struct, kw_only=True):
    """What the repository holds."""

    migrations: list[Path] = []
    # Each folder of Alembic's revisions, with the folder that holds its settings.
    alembic: dict[Path, Path] = {}
    engine_of: dict[Path, str | None] = {}
    manifests: list[Manifest] = []
    dbt_manifests: list[Path] = []
    engines: list[str] = []


def write_project(
    root: Path, engine: str | None = None, ask: Callable[[str], str | None] = lambda _: None
) -> Repository:
    """`ask` is given a folder whose engine cannot be told."""
    if (file := root / PROJECT_FILE).exists():
        raise InputError(f"{file} exists already. Edit it, or remove it to start again.")
    root = root.resolve()
    _refuse_a_second_project(root)
    found = _survey(root)
    if engine:
        found.engines = [engine_named(engine, "--engine")]
        found.engine_of = dict.fromkeys(found.engine_of, found.engines[0])
    else:
        _settle_engines(root, found, ask)
    try:
        if not (found.migrations or found.alembic):
            found.migrations = [root / "migrations"]
            found.migrations[0].mkdir(parents=True, exist_ok=True)
        write_whole(root / SCHEMA_FILE, project_schema().encode())
        write_whole(file, "\n".join(_lines(root, found)).encode() + b"\n")
    except OSError as error:
        raise InputError(f"{root}: cannot be written: {error.strerror}") from None
    return found


def project_schema() -> str:
    """The JSON Schema of `impact.yaml`, made from the models that read it."""
    models = (ProjectConfig, Policy, TargetConfig)
    parts = models_json_schema([(model, "validation") for model in models])[1]["$defs"]
    # An environment's target is laid over the project's, so neither has to be whole.
    parts["TargetConfig"]["required"] = []
    targets = {"type": "object", "additionalProperties": {"$ref": "#/$defs/TargetConfig"}}
    parts["EnvironmentConfig"]["properties"]["targets"] = targets
    top = parts.pop("ProjectConfig")
    top["properties"] |= {"targets": targets, "schema_impact": {"$ref": "#/$defs/Policy"}}
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": parts}
    return json.dumps(schema | {"title": PROJECT_FILE}, indent=2) + "\n"


def _refuse_a_second_project(root: Path) -> None:
    """A file answers to the nearest impact.yaml, so a new one would take it out of its gate."""
    for file in filter(Path.is_file, (folder / PROJECT_FILE for folder in root.parents)):
        config = read_settings(read_document(file) or {}, ProjectConfig, file)
        for entry in (*config.migrations, *config.contracts):
            held = beside(file, entry if isinstance(entry, str) else entry.path).resolve()
            if held.is_relative_to(root) or root.is_relative_to(held):
                raise InputError(f"{held} belongs to the project in {file}. Edit that file.")


def _settle_engines(root: Path, found: Repository, ask: Callable[[str], str | None]) -> None:
    for folder in found.migrations:
        found.engine_of[folder] = engine_of(folder)
    # SQL that any engine could run is taken to be for dbt's, or else for the only one in sight.
    in_sight = found.engines or list(set(filter(None, found.engine_of.values())))
    for folder, engine in found.engine_of.items():
        is_plain = len(in_sight) == 1 and folder not in found.alembic
        if not engine and not is_plain and (answer := ask(os.path.relpath(folder, root))):
            engine = engine_named(answer, folder)
        found.engine_of[folder] = engine or (in_sight[0] if len(in_sight) == 1 else None)
    found.engines = list(dict.fromkeys([*found.engines, *filter(None, found.engine_of.values())]))


def _survey(root: Path) -> Repository:
    found = Repository()
    dbt_sql: set[Path] = set()
    for here, subfolders, names in os.walk(root):
        folder = Path(here)
        if "dbt_project.yml" in names:
            dbt_sql |= _note_dbt_project(folder, found)
        if "alembic.ini" in names:
            _note_alembic(folder, found)
        subfolders[:] = sorted(
            name
            for name in subfolders
            if name[0] != "." and name not in _FOREIGN and folder / name not in dbt_sql
            if not (folder / name / PROJECT_FILE).is_file()
        )
        files = [folder / name for name in sorted(names)]
        found.manifests += filter(None, map(_manifest, files))
        inside = any(known in folder.parents for known in found.migrations)
        if folder != root and not inside:
            if any(map(is_named_by_folder, files)) and folder.parent != root:
                found.migrations.append(folder.parent)
            elif _holds_migrations(folder.relative_to(root), files):
                found.migrations.append(folder)
    found.engines = list(dict.fromkeys([*found.engines, *(m.engine for m in found.manifests)]))
    return found


def _holds_migrations(folder: Path, files: list[Path]) -> bool:
    named = any("migrat" in part.lower() for part in folder.parts)
    likely = (f for f in files if named or (f.suffix == ".sql" and _NUMBERED.fullmatch(f.stem)))
    return any(is_migration_file(file) or is_code_migration(file) for file in likely)


def _note_alembic(folder: Path, found: Repository) -> None:
    ini = folder / "alembic.ini"
    settings = ConfigParser(interpolation=None, strict=False)
    with suppress(ConfigError, InputError):
        settings.read_string(read_text(ini))
    own = dict(settings["alembic"]) if "alembic" in settings else {}
    with suppress(InputError, tomllib.TOMLDecodeError):
        own = (
            at(tomllib.loads(read_text(folder / "pyproject.toml")), "tool", "alembic") or {}
        ) | own
    written = own.get("version_locations") or [f"{own.get('script_location', 'alembic')}/versions"]
    if isinstance(written, str):
        separator = own.get("path_separator") or own.get("version_path_separator") or ""
        written = re.split(_SEPARATORS.get(str(separator).split(" ")[0], r"[\s,]+"), written)
    url = re.match(r"(?!driver:)(\w+)[\w+]*://", str(own.get("sqlalchemy.url")))
    engine = dialect_for(url[1]).engine if url else None
    for place in map(str.strip, written):
        # `shop:migrations` is a folder in the package shop.
        versions = (folder / place.replace("%(here)s", ".").replace(":", "/")).resolve()
        if place and any(revision_in(file, "alembic") for file in versions.rglob("*.py")):
            found.alembic[versions], found.engine_of[versions] = folder, engine


def _manifest(path: Path) -> Manifest | None:
    with suppress(InputError, OSError):
        small = path.suffix in (".yaml", ".yml") and path.stat().st_size < _LARGEST_MANIFEST
        if small and re.search(r"(?m)^source:|^defaults:", read_text(path)):
            return manifest_in(path)
    return None


def _note_dbt_project(folder: Path, found: Repository) -> set[Path]:
    """Return the project's folders of SQL that is not a migration."""
    settings = _mapping(folder / "dbt_project.yml")
    manifest = folder / str(settings.get("target-path") or "target") / "manifest.json"
    found.dbt_manifests.append(manifest)
    if engine := _adapter(manifest, _mapping(folder / "profiles.yml").get(settings.get("profile"))):
        found.engines.append(dialect_for(engine).engine)
    usual = {"model": "models", "macro": "macros", "test": "tests", "analysis": "analyses"}
    paths = (settings.get(f"{kind}-paths") or [default] for kind, default in usual.items())
    return {folder / str(path) for listed in paths for path in listed}


def _adapter(manifest: Path, profile: Any) -> str | None:
    with suppress(OSError), manifest.open("rb") as file:
        if named := re.search(rb'"adapter_type":\s*"(\w+)"', file.read(65536)):
            return named[1].decode()
    with suppress(AttributeError, KeyError, StopIteration, TypeError):
        return str(next(iter(profile["outputs"].values()))["type"])
    return None


def _mapping(path: Path) -> dict[Any, Any]:
    with suppress(InputError):
        if isinstance(document := read_document(path), dict):
            return document
    return {}


def _word(name: str) -> str:
    return name if name.isalpha() else json.dumps(name)


def _lines(root: Path, found: Repository) -> Iterator[str]:
    def written(path: Path) -> str:
        text = Path(os.path.relpath(path, root)).as_posix()
        plain = re.fullmatch(r"[a-z][\w-]*[/.][\w./-]+|migrations", text, re.ASCII)
        return text if plain else json.dumps(text, ensure_ascii=False)

    yield f"# yaml-language-server: $schema={SCHEMA_FILE}"
    yield "version: 1"
    yield ""
    yield "# Folders of .sql files and dpone packs."
    yield "migrations:"
    names = {engine: engine if len(found.engines) > 1 else "warehouse" for engine in found.engines}
    for folder in (*found.migrations, *found.alembic):
        engine = found.engine_of.get(folder) if len(names) > 1 else None
        if not (engine or folder in found.alembic):
            yield f"  - {written(folder)}"
            continue
        yield f"  - path: {written(folder)}"
        if engine:
            yield f"    target: {_word(engine)}"
        if home := found.alembic.get(folder):
            yield "    tool: alembic"
            yield f"    command: {json.dumps(USUAL_COMMANDS['alembic'])}"
            if home != root:
                yield f"    run_in: {written(home)}"
    if found.manifests:
        yield "manifests:"
        yield from (f"  - {written(manifest.path)}" for manifest in found.manifests)
    yield ""
    yield "# Planning needs no connection. To apply, give a target one, or `apply: external`."
    yield "targets:" if found.engines else "# targets: {warehouse: {type: postgres}}"
    for engine, name in names.items():
        yield f"  {_word(name)}:"
        yield f"    type: {_word(engine)}"
    yield ""
    yield "schema_impact:"
    yield "  # observe records what the gate would say, and blocks nothing. Then switch to gate."
    yield "  mode: observe"
    yield "  sources:"
    yield f"    manifests: {'true' if found.manifests else 'false'}  # dpone's, not dbt's"
    for number, manifest in enumerate(found.dbt_manifests):
        yield f"    {'# ' if number else ''}dbt_manifest: {written(manifest)}"
    yield "    # openlineage: lineage/events.jsonl"
    yield "    # dagster: true     # the assets of the code location that runs the gate"
    yield "    # database: true    # the views in the target's own catalog"
