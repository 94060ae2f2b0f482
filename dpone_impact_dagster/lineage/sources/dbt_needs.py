"""Columns that dbt needs outside a model's SQL: in hooks, batches, freshness and unit tests."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dpone_impact_dagster.lineage.names import Name, result_of, words
from dpone_impact_dagster.lineage.nodes import Hook, Reach, Read, Use
from dpone_impact_dagster.lineage.sources.dbt_artifacts import Config, Resource

_REFERENCE = r"(ref|source)\(\s*([^()]*)\)"
_RELATION = re.compile(rf"\{{\{{-?\s*{_REFERENCE}\s*-?\}}\}}")
_THIS = re.compile(
    r"\{\{-?\s*this\s*-?\}\}"
    r"|\{\{\s*this\.schema\s*\}\}\.\{\{\s*this\.(?:name|table|identifier)\s*\}\}"
)
# Such as the table's name within that of an index.
_PART_OF_THIS = re.compile(r"\{\{-?\s*(?:this|target)\.\w+\s*-?\}\}")
_TEXT = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_NO_CONFIG = Config()


class Needs:
    def __init__(self, resources: Mapping[str, Resource], tables: Mapping[str, Name]) -> None:
        self._resources, self._tables = resources, tables

    def hooks(self, resource: Resource, config: Config, sql: str) -> tuple[Hook, ...]:
        """The manifest holds a hook as its template, so references are filled in here."""
        settings = (config.sql_header, config.pre_hook, config.post_hook)
        return tuple(self._hook(text, resource, sql) for text in _hook_texts(settings))

    def _hook(self, template: str, resource: Resource, sql: str) -> Hook:
        tables: dict[str, Name] = {}

        def alias(table: Name) -> str:
            tables[name := f"dbt__table_{len(tables)}"] = table
            return name

        def fill(found: re.Match[str]) -> str:
            table = self._referred(found[0], resource.parents)
            return alias(table) if table else found[0]

        text = _PART_OF_THIS.sub("dbt", _THIS.sub(Hook.THIS, _RELATION.sub(fill, template)))
        is_rendered = not re.search(r"\{[{%#]", text)
        if not is_rendered:
            # A parent that the model's SQL does not name is there for a hook's macro.
            for parent in filter(None, map(self._tables.get, resource.parents)):
                if parent.key not in sql.lower() or parent.key in text.lower():
                    alias(parent)
        return Hook(text, tuple(tables.items()), is_rendered)

    def batched_by(self, parent: str, config: Config) -> tuple[Use, ...]:
        """dbt filters each input of a microbatch model as it runs, not as it compiles."""
        if config.incremental_strategy != "microbatch":
            return ()
        event_time = (self._resources[parent].config or _NO_CONFIG).event_time
        return _uses("is batched by", event_time)

    def freshness(self, unique_id: str) -> list[Read]:
        """What `dbt source freshness` queries, if the source has a threshold."""
        source = self._resources[unique_id]
        config = source.config or _NO_CONFIG
        rule = source.freshness or config.freshness
        if not isinstance(rule, dict):
            return []
        limits = (rule.get("warn_after"), rule.get("error_after"))
        if not any(isinstance(one, dict) and one.get("count") is not None for one in limits):
            return []
        field = source.loaded_at_field or config.loaded_at_field
        query = source.loaded_at_query or config.loaded_at_query
        uses = _uses("measures freshness by", field, query, rule.get("filter"))
        if not uses:
            return []
        return [Read(self._tables[unique_id], Reach.NOTHING, uses, columns_only=True)]

    def fixtures(self, test: Resource) -> Iterator[Read]:
        """dbt refuses a fixture that has a column which the real table lacks."""
        model = next((one for one in test.parents if one in self._resources), "")
        own = self._tables.get(model) or result_of(model)
        inputs = [*test.parents, *(self._resources[model].parents if model else ())]
        given = test.given if isinstance(test.given, list) else []
        for fixture in (*given, test.expect):
            if isinstance(fixture, dict) and (columns := _fixture_columns(fixture.get("rows"))):
                table = self._referred(str(fixture.get("input")), inputs) or own
                uses = tuple(Use(column, "has a fixture with") for column in columns)
                if fixture.get("format") != "sql":
                    yield Read(table, Reach.NOTHING, uses, columns_only=True)

    def _referred(self, call: str, among: Sequence[str]) -> Name | None:
        """The table of a `ref(...)` or a `source(...)`."""
        if not (found := re.search(_REFERENCE, call)):
            return None
        positional = re.sub(r",\s*v(ersion)?\s*=.*", "", found[2])
        names = ["".join(text) for text in _TEXT.findall(positional)]
        for unique_id in among:
            resource = self._resources.get(unique_id)
            if not resource or names[-1:] != [resource.name]:
                continue
            if found[1] == "ref" and resource.resource_type != "source":
                return self._tables.get(unique_id) or result_of(unique_id)
            if found[1] == "source" and resource.source_name in (None, names[0]):
                return self._tables.get(unique_id)
        return None


def _hook_texts(setting: Any) -> Iterator[str]:
    if isinstance(setting, list | tuple):
        for one in setting:
            yield from _hook_texts(one)
    elif isinstance(setting, dict):
        yield from _hook_texts(setting.get("sql"))
    elif isinstance(setting, str) and setting.strip():
        yield setting


def _uses(verb: str, *expressions: Any) -> tuple[Use, ...]:
    texts = (re.sub(r"'[^']*'", "", one) for one in expressions if isinstance(one, str))
    return tuple(Use(word, verb) for text in texts for word in words(text) if not word.isdigit())


def _fixture_columns(rows: Any) -> list[str]:
    if isinstance(rows, str):
        header = rows.strip().partition("\n")[0][: csv.field_size_limit()]
        return [name.strip() for name in next(csv.reader(io.StringIO(header)), [])]
    listed = rows if isinstance(rows, list) else []
    return list(dict.fromkeys(str(key) for row in listed if isinstance(row, dict) for key in row))
