"""How each migration tool lays out a folder: which files it runs, and in what order."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from dpone_impact_dagster.changes.formats.files import (
    PRISMA_LOCK,
    is_callback,
    is_code_migration,
    is_migration_file,
    is_named_by_folder,
    migration_name,
)
from dpone_impact_dagster.changes.formats.sidecars import should_execute, sidecar_path
from dpone_impact_dagster.model.documents import read_json
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code, Finding


class Layout(Struct, kw_only=True):
    migrations: list[Path] = []
    # Those that their tool does not run in the natural order of their names, each list in order.
    series: list[list[Path]] = []
    # Files that look like migrations, and are neither judged nor run.
    passed_over: dict[Path, Finding] = {}


def layout_of(files: Iterable[Path], placeholders: Mapping[str, str]) -> Layout:
    """`files` are all that lie in a folder and below it."""
    present = dict.fromkeys(files)
    # Drizzle keeps a large snapshot of the schema for each migration, and none is a pack.
    unread = (
        p for p in present if not (p.name.endswith("snapshot.json") and _is_drizzles(p, present))
    )
    layout = Layout(migrations=list(filter(is_migration_file, unread)))
    scripts = [path for path in layout.migrations if path.suffix.lower() == ".sql"]
    _follow_folders(layout, scripts, present)
    for path in present:
        if path.parts[-2:] == ("meta", "_journal.json"):
            _follow_journal(layout, scripts, path)
        elif is_code_migration(path):
            layout.passed_over[path] = Code.MIGRATION_IN_CODE.finding(path.name)
        elif is_callback(path):
            _pass_over(layout, [path], "it is a Flyway callback")
    for script in scripts:
        if sidecar_path(script) in present and _is_switched_off(script, placeholders):
            _pass_over(layout, [script], "its .conf file says that it should not execute")
    layout.migrations = [path for path in layout.migrations if path not in layout.passed_over]
    return layout


def _is_drizzles(snapshot: Path, present: Mapping[Path, None]) -> bool:
    return any(snapshot.with_name(name) in present for name in ("_journal.json", "migration.sql"))


def _follow_folders(layout: Layout, scripts: list[Path], present: Mapping[Path, None]) -> None:
    """Prisma and Diesel keep each migration in a folder of its own."""
    by_top: dict[Path, list[Path]] = defaultdict(list)
    for script in filter(is_named_by_folder, scripts):
        by_top[script.parent.parent].append(script)
    for top, nested in by_top.items():
        layout.series.append(sorted(nested, key=_version))
        own = set(nested)
        loose = [s for s in scripts if s not in own and top in (s.parent, s.parent.parent)]
        folders = {path.parent for path in present if path.name in ("up.sql", "down.sql")}
        # A few such folders among plain scripts do not make the whole of it the tool's.
        if top / PRISMA_LOCK in present or len(loose) < max(len(nested), len(folders)):
            _pass_over(layout, loose, "Prisma and Diesel run only one script in each folder")


def _version(script: Path) -> tuple[str, str]:
    """Both tools compare text. Diesel's ends at the first underscore, and has no dashes."""
    name = script.parent.name
    return name.partition("_")[0].replace("-", "") if script.name == "up.sql" else name, name


def _follow_journal(layout: Layout, scripts: list[Path], journal: Path) -> None:
    """Drizzle runs what its journal lists, in that order."""
    match read_json(journal):
        case {"entries": list(entries)} if all(isinstance(e, dict) and "tag" in e for e in entries):
            tags = dict.fromkeys(str(entry["tag"]) for entry in entries)
        case _:
            raise InputError(f"{journal}: expected Drizzle's journal, whose entries have a `tag`")
    beside = {migration_name(s): s for s in scripts if s.parent == journal.parent.parent}
    layout.series.append([beside[tag] for tag in tags if tag in beside])
    unlisted = [script for name, script in beside.items() if name not in tags]
    _pass_over(layout, unlisted, "Drizzle's journal does not list it")


def _is_switched_off(script: Path, placeholders: Mapping[str, str]) -> bool:
    try:
        return not should_execute(script, placeholders)
    except InputError:
        # It stays in the list, where reading it reports the cause.
        return False


def _pass_over(layout: Layout, paths: Iterable[Path], why: str) -> None:
    for path in paths:
        layout.passed_over[path] = Code.PASSED_OVER.finding(path.name, why=why)
