"""An ORM's revisions, Alembic's or Django's: their order, and the SQL in what the tool prints.

The files are parsed and never imported, so listing them needs none of the application's code.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.changes.formats.scripts import parse_script
from dpone_impact_dagster.dialects import dialect_for, split_script
from dpone_impact_dagster.model.documents import read_bytes
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.ids import fingerprint, short
from dpone_impact_dagster.model.migration import MAIN_PHASE, Migration, Phase, Statement
from dpone_impact_dagster.model.wording import listed

Tool = Literal["alembic", "django"]

_SECTION = re.compile(r"^-- Running upgrade .*-> (\S+)$", re.MULTILINE)
_BOOKKEEPING = re.compile(
    r"CREATE TABLE (\S+) \(\s*version_num VARCHAR\(32\) NOT NULL[^;]*"
    r"|INSERT INTO (\S+) \(version_num\) (?:OUTPUT \S+ )?VALUES \('[^']*'\)(?: RETURNING \S+)?"
    r"|(?:UPDATE (\S+) SET version_num='[^']*'|DELETE FROM (\S+)) WHERE \S+\.version_num = '[^']*'"
)
_BEGIN_OR_COMMIT = re.compile(r"BEGIN(?: TRANSACTION)?|START TRANSACTION|COMMIT")


class Revision(Struct, frozen=True):
    tool: Tool
    name: str
    path: Path
    # The revisions that its tool applies first. Alembic's `down_revision` leads.
    after: tuple[str, ...] = ()
    # What Alembic calls `down_revision`; the first, if it merges several.
    parent: str | None = None
    # The migrations that Django has squashed into it.
    replaces: tuple[str, ...] = ()

    @property
    def command_values(self) -> dict[str, str]:
        if self.tool == "django":
            return {"app": self.name.partition(".")[0], "name": self.path.stem}
        return {"range": f"{self.parent or 'base'}:{self.name}"}


def revision_in(path: Path, tool: Tool) -> Revision | None:
    """A file that cannot be parsed counts, under its own name, so that it is not passed over."""
    if path.suffix != ".py" or path.name.startswith(("_", "~", "#")):
        return None
    values = _assignments(path)
    if tool == "django":
        after, replaces = (_labels((values or {}).get(key)) for key in ("dependencies", "replaces"))
        return Revision(tool, f"{path.parent.parent.name}.{path.stem}", path, after, None, replaces)
    if values is not None and "revision" not in values:
        return None
    name, parents, needs = (
        _names((values or {}).get(key)) for key in ("revision", "down_revision", "depends_on")
    )
    parent = parents[0] if parents else None
    return Revision(tool, name[0] if name else path.stem, path, parents + needs, parent)


def in_order(revisions: Sequence[Revision]) -> list[Revision]:
    """Each after those that it needs. A squash is left out while the files it replaces exist."""
    names = {revision.name for revision in revisions}
    squashes = {r.name: r.replaces for r in revisions if r.replaces and names >= set(r.replaces)}
    kept = [revision for revision in revisions if revision.name not in squashes]
    needs = {
        r.name: [one for name in r.after for one in squashes.get(name, (name,))]
        for r in sorted(kept, key=lambda revision: revision.path.name)
    }
    try:
        places = {name: n for n, name in enumerate(TopologicalSorter(needs).static_order())}
    except CycleError as error:
        circle = listed(dict.fromkeys(error.args[1]))
        raise InputError(f"The revisions {circle} follow each other in a circle.") from None
    return sorted(kept, key=lambda revision: places[revision.name])


def rendered(revision: Revision, engine: str, output: str) -> Migration:
    """`output` is what Alembic's offline mode, or Django's sqlmigrate, printed for it."""
    doubt = None
    if revision.tool == "alembic":
        if revision.name not in _SECTION.findall(output):
            return unrendered(revision, engine, "its command printed no SQL for this revision")
        if set(revision.after) - {revision.parent}:
            # Alembic prints the other branch that it merges or depends on, too.
            output = _own_sections(output, revision.name)
        if re.search(rb"is_offline_mode|\.as_sql\b", read_bytes(revision.path)):
            doubt = "it asks whether it runs offline, and so may do more than it prints"
    elif "CANNOT BE WRITTEN AS SQL" in output:
        doubt = "one of its operations is Python code"
    printed = [statement.sql for statement in split_script(output, dialect_for(engine))]
    own = [sql for sql in printed if not _BEGIN_OR_COMMIT.fullmatch(sql)]
    is_atomic = len(printed) - len(own) == 2
    # Alembic ends by writing to its own table, whatever the project calls that.
    if revision.tool == "alembic" and own and (versions := _version_table(own[-1])):
        own = [sql for sql in own if _version_table(sql) != versions]
    # The script's reader refuses what would mislead ours, such as a NUL character.
    parse_script(output, revision.name, engine, source=f"The SQL of {revision.path}")
    return _migration(revision, engine, own, doubt, autocommit=not is_atomic)


def unrendered(revision: Revision, engine: str, why: str) -> Migration:
    return _migration(revision, engine, [], why, autocommit=False)


def source_id(revision: Revision) -> str:
    return fingerprint(read_bytes(revision.path).replace(b"\r\n", b"\n").hex())


def _migration(
    revision: Revision, engine: str, sql: list[str], doubt: str | None, *, autocommit: bool
) -> Migration:
    if doubt:
        # No engine has this statement, so it is unknown. An edit of the code voids its approval.
        sql = [*sql, f"PYTHON CODE '{short(source_id(revision))}'"]
    statements = tuple(
        Statement(number=number, name=f"{MAIN_PHASE}_{number}", sql=text, autocommit=autocommit)
        for number, text in enumerate(sql, 1)
    )
    migration = Migration(
        name=revision.name,
        engine=engine,
        pack_id=fingerprint({"engine": engine, "revision": revision.name, "sql": sql}),
        phases=(Phase(name=MAIN_PHASE, operations=statements),) if statements else (),
    )
    if doubt:
        return replace(migration, warnings=(Code.NOT_RENDERED.finding(revision.name, why=doubt),))
    return migration


def _version_table(sql: str) -> str | None:
    match = _BOOKKEEPING.fullmatch(sql)
    return next(filter(None, match.groups())) if match else None


def _own_sections(output: str, name: str) -> str:
    preamble, *rest = _SECTION.split(output)
    sections = zip(rest[::2], rest[1::2], strict=True)
    return preamble + "".join(sql for revision, sql in sections if revision == name)


def _assignments(path: Path) -> dict[str, ast.expr] | None:
    """What the module, or a class in it, assigns to each name. None if it is not valid Python."""
    try:
        module = ast.parse(read_bytes(path))
    except (InputError, SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    classes = (node for node in module.body if isinstance(node, ast.ClassDef))
    nested = [node for one in classes if one.name == "Migration" for node in one.body]
    return dict(_assigned([*module.body, *nested]))


def _assigned(body: Iterable[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    for node in body:
        match node:
            case ast.Assign([ast.Name(name)], value):
                yield name, value
            case ast.AnnAssign(target=ast.Name(name), value=ast.expr() as value):
                yield name, value


def _literals(node: ast.expr | None) -> Iterator[Any]:
    for item in node.elts if isinstance(node, ast.List | ast.Tuple) else filter(None, [node]):
        with suppress(ValueError, TypeError):
            yield ast.literal_eval(item)


def _names(node: ast.expr | None) -> tuple[str, ...]:
    return tuple(value for value in _literals(node) if isinstance(value, str))


def _labels(node: ast.expr | None) -> tuple[str, ...]:
    pairs = (value for value in _literals(node) if isinstance(value, tuple | list))
    return tuple(".".join(map(str, pair)) for pair in pairs)
