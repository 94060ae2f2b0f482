"""Mending the YAML that describes a source: its name, columns, freshness, tests and fixtures."""

import json
import re
from collections import Counter
from collections.abc import Iterator

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from dpone_impact_dagster.dbt.fix.edits import Edit, Unsafe, edited
from dpone_impact_dagster.dbt.fix.project import Entry
from dpone_impact_dagster.dbt.fix.renames import Renames, mentions, spelt
from dpone_impact_dagster.dialects import Dialect, tokenize, unquote

# Keys whose values are SQL over the table's own columns, in dbt and its common packages.
_SQL = frozenset(
    {"loaded_at_field", "filter", "event_time", "where", "column_name", "expression"}
    | {"combination_of_columns", "row_condition", "from_condition", "group_by_columns"}
    | {"column_list", "column_A", "column_B"}
)
_NOT_COLUMNS = frozenset({"description", "meta", "tags", "docs", "name", "identifier", "values"})
_OF_ANOTHER_TABLE = frozenset({"to", "to_condition"})
_MOST_NODES = 1_000_000


class Properties:
    """One YAML file, and one source. `left` has the line and the reason of what needs a person."""

    def __init__(self, text: str, source: Entry, renames: Renames, dialect: Dialect) -> None:
        self._text, self._source, self._renames, self._dialect = text, source, renames, dialect
        self._old = list(renames.columns)
        self._edits: list[Edit] = []
        self.left: list[tuple[int, str]] = []
        try:
            self._root: Node | None = yaml.compose(text, yaml.SafeLoader)
            self._nodes = list(_walk(self._root))
        except (yaml.YAMLError, RecursionError):
            raise Unsafe("its YAML cannot be read") from None
        self._uses = Counter(map(id, self._nodes))

    def mended(self, *, defines_it: bool) -> str:
        if defines_it:
            self._definition()
        for node in self._nodes:
            if self._is_the_source(_get(node, "to")):
                self._sql(_get(node, "field"))
                self._sql(_get(node, "to_condition"))
            if self._is_the_source(_get(node, "input")):
                self._fixture(node)
        return edited(self._text, self._edits)

    def _definition(self) -> None:
        source = _named(_get(self._root, "sources"), self._source.source_name)
        tables = [_named(_get(one, "tables"), self._source.name) for one in source]
        if not (table := next((one for found in tables for one in found), None)):
            raise Unsafe(f"the source {self._source.name} was not found in it")
        if new := self._renames.new_table:
            self._identifier(table, new)
        query = self._source.loaded_at_query or ""
        if new and mentions(re.sub(r"\{\{.*?\}\}", "", query), self._source.table.name):
            self._leave(table, "its loaded_at_query spells the table's name")
        for key, value in table.value:
            if key.value == "columns":
                for column in _items(value):
                    self._column(column)
            else:
                self._setting(key.value, value)
        self._inherited(table)

    def _identifier(self, table: MappingNode, new: str) -> None:
        if given := _get(table, "identifier"):
            if "{" in given.value:
                self._leave(given, "Jinja writes the table's identifier")
            elif given.value != new:
                self._replace(given, new)
        else:
            self._add(table, "identifier", _scalar(new))

    def _column(self, column: Node) -> None:
        name = _get(column, "name")
        if name and (new := self._renames.columns.get(str(name.value).strip('"`').lower())):
            is_quoted = str(getattr(_get(column, "quote"), "value", "")).lower() == "true"
            self._replace(name, new if is_quoted else spelt(new, self._dialect))
        for key, value in _pairs(column):
            self._setting(key.value, value)

    def _setting(self, key: str, node: Node) -> None:
        if key in _NOT_COLUMNS or key in _OF_ANOTHER_TABLE:
            return
        if isinstance(node, MappingNode):
            keys = {inner.value for inner, _ in node.value}
            for inner, value in node.value:
                if not (inner.value == "field" and "to" in keys):
                    self._setting(inner.value, value)
        elif isinstance(node, SequenceNode):
            for item in node.value:
                self._setting(key, item)
        elif key in _SQL or key == "field" or (key == "loaded_at_query" and _reads_only_this(node)):
            self._sql(node)
        elif key not in ("tests", "data_tests", "data_type") and mentions(node.value, *self._old):
            self._leave(node, f"{key} may name the column, and what it means is not known")

    def _inherited(self, table: MappingNode) -> None:
        """What the whole source sets stays right for its other tables, so this one overrides it."""
        source, config = self._source, _get(table, "config")
        own = {key.value for node in _walk(table) for key, _ in _pairs(node)}
        if mentions(source.loaded_at_field, *self._old) and "loaded_at_field" not in own:
            value = _scalar(self._renamed(source.loaded_at_field or ""))
            if isinstance(config, MappingNode) and config.value:
                self._add(config, "loaded_at_field", value)
            elif source.setting("loaded_at_field"):
                self._add(table, "config", f"{{loaded_at_field: {value}}}")
            else:
                self._add(table, "loaded_at_field", value)
        settings = {
            "filter": (source.freshness or {}).get("filter"),
            "loaded_at_query": source.loaded_at_query,
            "event_time": source.setting("event_time"),
        }
        for key, value in settings.items():
            if value and mentions(value, *self._old) and key not in own:
                self._leave(table, f"it inherits a {key} that names the column")

    def _fixture(self, given: Node) -> None:
        rows = _get(given, "rows")
        if not self._old:
            return
        if _get(given, "fixture"):
            self._leave(given, "a unit test's fixture file stands for the table; check its columns")
        elif isinstance(rows, ScalarNode) and mentions(rows.value, *self._old):
            self._leave(rows, "a unit test's rows name the column")
        for row in _items(rows):
            for key, _ in _pairs(row):
                if new := self._renames.columns.get(str(key.value).lower()):
                    self._replace(key, new)

    def _sql(self, node: Node | None) -> None:
        if not (isinstance(node, ScalarNode) and mentions(node.value, *self._old)):
            return
        if mentions(node.value, "select") and not _reads_only_this(node):
            self._leave(node, "a subquery names the column, which may be another table's")
        elif any(mentions(tag, *self._old) for tag in re.findall(r"\{[{%].*?[%}]\}", node.value)):
            self._leave(node, "Jinja names the column")
        elif (new := self._renamed(node.value)) != node.value:
            self._replace(node, new)

    def _renamed(self, sql: str) -> str:
        dialect, tokens = self._dialect, list(tokenize(sql, self._dialect))
        edits = []
        for at, token in enumerate(tokens):
            before = tokens[at - 1].key if at else ""
            after = tokens[at + 1].key if at + 1 < len(tokens) else ""
            # The same word can be a function, a type or a typed literal, as `date` can.
            is_literal = at + 1 < len(tokens) and tokens[at + 1].kind == "string"
            if token.kind in ("word", "name") and not is_literal and after != "(":
                new = self._renames.columns.get(unquote(token, dialect).lower())
                if new and before not in ("::", "AS", "."):
                    edits.append(Edit(token.start, token.end, spelt(new, dialect)))
        return edited(sql, edits)

    def _replace(self, node: Node, value: str) -> None:
        """Only the words that differ, where the scalar's style allows it."""
        start, end = node.start_mark.index, node.end_mark.index
        if self._uses[id(node)] > 1:
            self._leave(node, "a YAML anchor shares this with something else")
            return
        written = self._text[start:end]
        for candidate in (written.replace(node.value, value), self._renamed(written)):
            if _reads_as(candidate, value):
                self._edits.append(Edit(start, end, candidate))
                return
        self._edits.append(Edit(start, start + len(written.rstrip()), json.dumps(value)))

    def _add(self, mapping: MappingNode, key: str, value: str) -> None:
        first, its_value = mapping.value[0]
        if self._uses[id(mapping)] > 1:
            self._leave(mapping, "a YAML anchor shares this with something else")
        elif mapping.flow_style:
            at = first.start_mark.index
            self._edits.append(Edit(at, at, f"{key}: {value}, "))
        elif isinstance(its_value, ScalarNode) and its_value.end_mark.line == first.start_mark.line:
            at = (self._text + "\n").index("\n", its_value.end_mark.index)
            self._edits.append(Edit(at, at, f"\n{' ' * first.start_mark.column}{key}: {value}"))
        else:
            at = first.start_mark.index
            self._edits.append(Edit(at, at, f"{key}: {value}\n{' ' * first.start_mark.column}"))

    def _leave(self, node: Node, reason: str) -> None:
        self.left.append((node.start_mark.line + 1, reason))

    def _is_the_source(self, node: Node | None) -> bool:
        return isinstance(node, ScalarNode) and calls_source(node.value, self._source)


def calls_source(text: object, source: Entry) -> bool:
    names = (re.escape(name) for name in (source.source_name, source.name))
    pattern = r"""source\(\s*['"]{}['"]\s*,\s*['"]{}['"]\s*\)""".format(*names)
    return bool(re.search(pattern, str(text)))


def _reads_only_this(node: Node) -> bool:
    tables = re.findall(r"(?i)\b(?:from|join)\s+(\{\{\s*this\s*\}\})?", node.value)
    return len(tables) == 1 and bool(tables[0])


def _walk(root: Node | None) -> Iterator[Node]:
    """A node that an alias repeats comes once for each use."""
    pending = [root] if root else []
    for _ in range(_MOST_NODES):
        if not pending:
            return
        yield (node := pending.pop())
        if isinstance(node, MappingNode):
            pending += [one for pair in node.value for one in pair]
        elif isinstance(node, SequenceNode):
            pending += node.value
    raise Unsafe(f"its YAML has more than {_MOST_NODES:,} values")


def _get(node: Node | None, key: str) -> Node | None:
    return next((value for name, value in _pairs(node) if name.value == key), None)


def _pairs(node: Node | None) -> list[tuple[Node, Node]]:
    return node.value if isinstance(node, MappingNode) else []


def _items(node: Node | None) -> list[Node]:
    return node.value if isinstance(node, SequenceNode) else []


def _named(node: Node | None, name: str) -> list[MappingNode]:
    mappings = (item for item in _items(node) if isinstance(item, MappingNode))
    return [item for item in mappings if getattr(_get(item, "name"), "value", None) == name]


def _scalar(value: str) -> str:
    return value if re.fullmatch(r"\w+", value) and _reads_as(value, value) else json.dumps(value)


def _reads_as(written: str, value: str) -> bool:
    try:
        return bool(yaml.safe_load(written) == value)
    except yaml.YAMLError:
        return False
