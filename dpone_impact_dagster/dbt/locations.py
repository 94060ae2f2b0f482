"""CI compiles against another schema than production. This gives the head production's names."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from dpone_impact_dagster.dbt.manifests import Manifest, Model, Written

_Place = tuple[str | None, str | None]

_BY_TARGET = re.compile(r"\btarget\b|\benv_var\b")
_LAST_PART = r'\.(?:"[^"]*"|`[^`]*`|\[[^\]]*\]|[\w$]+)'
_UNWRITTEN = Written()
_NAMING_MACROS = (".generate_schema_name", ".generate_database_name", ".generate_alias_name")


def relocate(head: Manifest, base: Manifest) -> None:
    """Change `head` in place. A table that the change itself moves keeps the name that it has."""
    places = _Places(base, head)
    spellings: dict[str, str] = {}
    for key, node in head.tables.items():
        old, spelt = base.tables.get(key), node.relation_name
        if old and places.is_same_table(key, old, node):
            node.database, node.schema, node.alias = old.database, old.schema, old.alias
            node.relation_name = old.relation_name or _respelt(node, places.sibling_of(node))
        elif key in head.built and (sibling := places.sibling_of(node)):
            node.database, node.schema = sibling.database, sibling.schema
            node.relation_name = _respelt(node, sibling)
        if spelt and node.relation_name and spelt != node.relation_name:
            spellings[spelt] = node.relation_name
    _replace_names(head, spellings)


def follows_target(written: object) -> bool:
    """Whether a setting, before it was rendered, can differ from one target to another."""
    return bool(written and _BY_TARGET.search(str(written)))


def _replace_names(manifest: Manifest, spellings: Mapping[str, str]) -> None:
    """In one pass over each query: there can be ten thousand of both."""
    if not spellings:
        return
    prefixes = sorted({name.rpartition(".")[0] for name in spellings}, key=len, reverse=True)
    pattern = re.compile(f"(?:{'|'.join(map(re.escape, prefixes))}){_LAST_PART}")
    for node in manifest.nodes.values():
        if sql := node.sql:
            node.compiled_code = pattern.sub(lambda m: spellings.get(m[0], m[0]), sql)


def _respelt(node: Model, sibling: Model | None) -> str | None:
    if not (node.relation_name and sibling and sibling.relation_name):
        return node.relation_name
    return f"{sibling.relation_name.rpartition('.')[0]}.{node.relation_name.rpartition('.')[2]}"


def forget_the_run(manifest: Manifest) -> None:
    """`invocation_id` and `run_started_at` are new in each compile."""
    started = manifest.metadata.run_started_at or ""
    moment = "2000-01-01 00:00:00+00:00"
    marks = {started: moment, started.replace("T", " "): moment}
    marks[manifest.metadata.invocation_id or ""] = "00000000-0000-0000-0000-000000000000"
    marks = {mark: constant for mark, constant in marks.items() if len(mark) >= len(moment)}
    for mark, constant in marks.items():
        for node in manifest.built.values():
            if mark in node.sql:
                node.compiled_code = node.sql.replace(mark, constant)


class _Places:
    """Where the head's target puts what production has in each schema, as most models show."""

    def __init__(self, base: Manifest, head: Manifest) -> None:
        self._head = head
        self._naming_changed = _naming(base) != _naming(head)
        self._siblings: dict[object, Model] = {}
        self._pairs: set[tuple[_Place, _Place]] = set()
        # For each model that asks for the same schema on both sides: what it asks for.
        self._asked: dict[str, object] = {}
        votes: dict[tuple[_Place, object], Counter[_Place]] = defaultdict(Counter)
        for key, old in base.built.items():
            asked, new = _asked_for(old), head.built.get(key)
            if new and asked == _asked_for(new):
                self._asked[key] = asked
            if old.is_ephemeral:
                continue
            self._siblings.setdefault(asked, old)
            if new and key in self._asked:
                was, now = _place(old), _place(new)
                # In a tie between staying and going, those that go have moved.
                votes[was, asked][now] += 2 + (was == now)
                self._pairs.add((was, now))
        self._usual = {group: found.most_common(1)[0][0] for group, found in votes.items()}
        self._is_elsewhere = any(group[0] != usual for group, usual in self._usual.items())

    def sibling_of(self, node: Model) -> Model | None:
        """A production model that asks for the same schema."""
        return self._siblings.get(_asked_for(node)) if self._is_elsewhere else None

    def is_same_table(self, key: str, old: Model, new: Model) -> bool:
        was, now = old.table, new.table
        if was == now:
            return True
        if key not in self._head.built:
            return was.name == now.name and self._is_same_source(old, new)
        if self._naming_changed or key not in self._asked:
            return False
        if was.name != now.name:
            # Some projects give their tables a prefix in CI.
            if not self._is_elsewhere or _naming_of(old) != _naming_of(new):
                return False
            if not now.name.endswith(was.name):
                return False
        usual = self._usual.get((_place(old), self._asked[key]), _place(new))
        return _place(new) in (_place(old), usual)

    def _is_same_source(self, old: Model, new: Model) -> bool:
        if (_place(old), _place(new)) in self._pairs:
            return True
        databases = {(was[0], now[0]) for was, now in self._pairs}
        same_database = (old.database, new.database) in databases or _agree(
            (old.database, old.unrendered_database), (new.database, new.unrendered_database)
        )
        return same_database and _agree(
            (old.schema, old.unrendered_schema), (new.schema, new.unrendered_schema)
        )


def _agree(old: tuple[str | None, str | None], new: tuple[str | None, str | None]) -> bool:
    """Each is a name, and its text before rendering."""
    return old[0] == new[0] or (old[1] == new[1] and follows_target(old[1]))


def _place(node: Model) -> _Place:
    return node.database, node.schema


def _asked_for(node: Model) -> tuple[str, ...]:
    written, rendered = node.unrendered_config or _UNWRITTEN, node.settings
    return _setting(written.database, rendered.database), _setting(written.schema, rendered.schema)


def _naming_of(node: Model) -> object:
    alias = _setting((node.unrendered_config or _UNWRITTEN).alias, node.settings.alias)
    return alias, node.name, node.version


def _setting(written: object, rendered: object) -> str:
    return str(written if written and follows_target(written) else rendered)


def _naming(manifest: Manifest) -> dict[str, str | None]:
    """The project's own macros that decide where tables go."""
    return {
        key: macro.macro_sql
        for key, macro in (manifest.macros or {}).items()
        if key.endswith(_NAMING_MACROS) and not key.startswith("macro.dbt")
    }
