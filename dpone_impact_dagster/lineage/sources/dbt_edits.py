"""Model files that have changed since dbt wrote its manifest, which then describes old SQL."""

import os
from collections.abc import Iterator, Set
from pathlib import Path

from dpone_impact_dagster.lineage.sources.dbt_artifacts import Manifest, Resource
from dpone_impact_dagster.model.documents import read_text
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.wording import listed

_MODEL_SUFFIXES = (".sql", ".py")


def edited_since(file: Path, manifest: Manifest) -> list[str]:
    """The files that were edited, added or deleted, by their paths within the dbt project.

    Only the project's own `target` counts. A manifest that is kept elsewhere, or copied in
    after the checkout, may well be production's, and rightly differs from the files.
    """
    root = file.parent.parent
    if file.parent.name != "target" or not (root / "dbt_project.yml").is_file():
        return []
    written, nodes = file.stat().st_mtime_ns, _by_file(manifest)
    models = {path for path, node in nodes.items() if node.resource_type == "model"}
    others = nodes.keys() - models
    edited, found, may_have_lost = [], set(), False
    for path, is_newer in _entries(root, {path.partition("/")[0] for path in models}, written):
        found.add(path)
        if path.endswith("/"):
            may_have_lost |= is_newer
        elif is_newer and path not in others and _differs(root / path, nodes.get(path)):
            edited.append(path)
    return sorted([*edited, *(models - found if may_have_lost else ())])


def outdated(file: Path, edited: list[str]) -> str:
    return f"{file} was written before {listed(edited)} changed. Run `dbt compile`."


def in_neither(base: Manifest, file: Path, head: Manifest) -> list[str]:
    """The edits that a comparison would miss. Files that are as the base has them hide none."""
    edited = edited_since(file, head)
    nodes = _by_file(base) if edited else {}
    return [path for path in edited if _differs(file.parent.parent / path, nodes.get(path))]


def _differs(file: Path, node: Resource | None) -> bool:
    if node is None:
        return file.exists()
    try:
        return read_text(file).split() != (node.raw_code or "").lstrip("\ufeff").split()
    except InputError:
        return True


def _by_file(manifest: Manifest) -> dict[str, Resource]:
    """The project's own nodes, without those of its packages."""
    return {
        node.original_file_path.replace("\\", "/"): node
        for key, node in manifest.nodes.items()
        if node.original_file_path and key.split(".")[1:2] == [manifest.metadata.project_name]
    }


def _entries(root: Path, folders: Set[str], since: int) -> Iterator[tuple[str, bool]]:
    """Each model file and folder, and whether it is newer. A folder's path ends in a slash."""
    for top in folders - {"", ".."}:
        for folder, _, names in os.walk(root / top):
            inside = Path(folder).relative_to(root).as_posix()
            files = (n for n in names if n.endswith(_MODEL_SUFFIXES) and not n.startswith("."))
            for name in ("", *files):
                try:
                    yield f"{inside}/{name}", Path(folder, name).stat().st_mtime_ns > since
                except OSError:
                    continue
