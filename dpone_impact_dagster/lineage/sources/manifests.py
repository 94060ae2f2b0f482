"""dpone manifests. Each route reads its source table and writes its sink table."""

import glob
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dpone_impact_dagster.dialects.names import split_name
from dpone_impact_dagster.lineage.names import Name, Namer, family, from_parts, words
from dpone_impact_dagster.lineage.nodes import Evidence, Node, Query, Reach, Read, Use
from dpone_impact_dagster.lineage.sources.dpone_routes import routes_in
from dpone_impact_dagster.model.documents import at, read_bytes, read_document, read_text
from dpone_impact_dagster.model.errors import InputError

_SUFFIXES = (".yaml", ".yml")
# Source options that name the columns by which rows are picked.
_ROW_OPTIONS = ("unique_key", "incremental_column", "date_column", "custom_predicate")


def files(setting: bool | tuple[str, ...], own: Path | None) -> list[Path]:
    found: list[Path] = []
    if setting is True and own:
        found += (path for path in own.parent.glob("*") if path.suffix.lower() in _SUFFIXES)
    if isinstance(setting, tuple):
        for entry in setting:
            matches = [entry] if Path(entry).exists() else glob.glob(entry, recursive=True)  # noqa: PTH207
            for path in map(Path, matches or [entry]):
                inside = (one for one in path.rglob("*") if one.suffix.lower() in _SUFFIXES)
                found += inside if path.is_dir() else [path]
    distinct = {path.resolve() for path in found if not path.is_dir()}
    return sorted(distinct - {own.resolve()} if own else distinct)


def read(
    setting: bool | tuple[str, ...], own: Path | None, evidence: Evidence, namer: Namer
) -> None:
    nodes: list[Node] = []
    for path in files(setting, own):
        if not path.exists():
            evidence.lacks("missing", f"{path} does not exist. Correct sources.manifests.")
            continue
        try:
            for node in _nodes(path, namer):
                nodes.append(node)
                if node.caveat:
                    evidence.lacks("unresolved", f"{path}: {node.caveat}.")
        except InputError as error:
            if _may_be_a_manifest(path):
                evidence.lacks("unreadable", str(error))
    # An id holds no folder, so files of one name are told apart by what they write.
    taken = Counter(node.id for node in [*nodes, *(own_route(own, namer) if own else ())])
    evidence.nodes = [
        replace(node, id=f"{node.id}:{node.writes[0]}")
        if taken[node.id] > 1 and node.writes
        else node
        for node in nodes
    ]
    for node in nodes:
        evidence.tables.update(dict.fromkeys([*node.writes, *(one.table for one in node.reads)]))


def own_route(path: Path, namer: Namer) -> list[Node]:
    """The migration's own load is a writer, and no evidence of consumers.

    Another route in the same file is a consumer when it reads what that file writes.
    """
    try:
        nodes = list(_nodes(path, namer))
    except InputError:
        return []
    written: dict[str, list[Name]] = {}
    for name in (name for node in nodes for name in node.writes):
        written.setdefault(name.key, []).append(name)

    def is_fed(node: Node) -> bool:
        sources = [read.table for read in node.reads]
        fed = any(name.may_be(table) for table in sources for name in written.get(table.key, ()))
        return len(nodes) > 1 and (fed or node.query is not None)

    return [node if is_fed(node) else replace(node, reads=(), query=None) for node in nodes]


def _may_be_a_manifest(path: Path) -> bool:
    """Other YAML files lie beside manifests, and their faults are not ours to report."""
    try:
        return b"sink" in read_bytes(path).replace(b"\0", b"")
    except InputError:
        return True


def _nodes(path: Path, namer: Namer) -> Iterator[Node]:
    manifest = read_document(path)
    for name, route in routes_in(manifest):
        source, sink = _table(route.get("source"), namer), _table(route.get("sink"), namer)
        query = _query(route.get("source"), path)
        owner = (
            at(route, "owner")
            or at(manifest, "metadata", "owner")
            or at(manifest, "meta", "owner")
            or at(route, "sink", "options", "schema_impact", "owners", "default")
        )
        templated = [str(table) for table in (source, sink) if table and "{{" in str(table)]
        yield Node(
            id=f"manifest:{path.name}" + (f"#{name}" if name else ""),
            type="manifest",
            owner=str(owner) if owner else None,
            reads=(_read(route, source),) if source and not query else (),
            writes=(sink,) if sink else (),
            query=query,
            caveat=f"the table name {templated[0]} is a template that cannot be filled in"
            if templated
            else "",
        )


def _table(end: Any, namer: Namer) -> Name | None:
    table = at(end, "table")
    given = [at(table, "database"), at(table, "schema"), at(table, "name")]
    if isinstance(table, str):
        given = [table]
    if given[-1] is None:
        return None
    parts = [part for text in given if text is not None for part in split_name(str(text))]
    return namer.aliased(from_parts(parts, family(str(at(end, "type") or ""))))


def _query(source: Any, manifest: Path) -> Query | None:
    given = at(source, "options", "query") or at(source, "query")
    sql = given if isinstance(given, str) else at(given, "sql")
    if file := at(given, "sql_file"):
        sql = read_text(manifest.parent / str(file))
    return Query(sql=str(sql), engine=str(at(source, "type") or "")) if sql else None


def _read(route: dict[str, Any], source: Name) -> Read:
    options = at(route, "source", "options")
    picked = _names(at(options, "columns"))
    promised = _names(at(route, "sink", "options", "schema_contract", "columns"))
    filters = [text for key in _ROW_OPTIONS for text in _names(at(options, key))]
    filters += _names(at(route, "sink", "strategy", "unique_key"))
    uses = [Use(column, "loads", column) for column in picked or promised]
    uses += (Use(word, "picks rows by") for text in filters for word in words(text))
    return Read(source, Reach.NOTHING if picked else Reach.COPIES_ALL, tuple(uses))


def _names(setting: Any) -> list[str]:
    entries = setting if isinstance(setting, list | dict) else [setting]
    return [str(at(entry, "name") or entry) for entry in entries if entry is not None]
