"""A model's Jinja, rendered in a sandbox with the project's macros and with no database."""

import os
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

from jinja2 import StrictUndefined
from jinja2.sandbox import SandboxedEnvironment

from dpone_impact_dagster.dbt.fix.edits import Unsafe
from dpone_impact_dagster.dbt.fix.project import DbtProject, Entry

_NO_DEFAULT = object()


class Run(NamedTuple):
    """One of the ways in which dbt can build a model."""

    incremental: bool
    target: str


class _Returned(Exception):
    """dbt's `return`, which leaves a macro with a value."""


class _Relation(SimpleNamespace):
    def __str__(self) -> str:
        return str(self.spelling)


class Renderer:
    def __init__(self, project: DbtProject) -> None:
        self._project = project
        self.environment = SandboxedEnvironment(
            undefined=StrictUndefined,
            extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
            keep_trailing_newline=True,
        )
        # The text of each macro that has been called since a caller last cleared this.
        self.called: set[str] = set()
        self._run = Run(False, "")
        self._this, self._target = _Relation(), SimpleNamespace(type=project.adapter)
        self._compiled: dict[tuple[str, str], Callable[..., Any]] = {}
        self._packages: dict[str, dict[str, Callable[..., Any]]] = {}
        for macro in project.macros.values():
            self._packages.setdefault(macro.package_name, {})[macro.name] = partial(
                self._call, macro
            )
        self._named: dict[str, list[Entry]] = {}
        for node in project.nodes.values():
            if node.resource_type in ("model", "seed", "snapshot"):
                self._named.setdefault(node.name, []).append(node)
        self._sources = {(one.source_name, one.name): one for one in project.sources.values()}

    def render(self, template: str, node: Entry, run: Run) -> str:
        self._run, self._target.name = run, run.target
        vars(self._this).update(vars(self._relation(node)))
        try:
            return self.environment.from_string(template, self._globals("")).render()
        except Exception as error:  # a template can raise whatever Python can
            raise Unsafe(f"its Jinja needs dbt itself to render ({error})") from None

    def _globals(self, package: str) -> dict[str, Any]:
        project, names = self._project, dict[str, Any]()
        for visible in ("dbt", f"dbt_{project.adapter}", project.name or "", package):
            names |= self._packages.get(visible, {})
        names |= {name: SimpleNamespace(**macros) for name, macros in self._packages.items()}
        return names | {
            "source": lambda source, table: self._relation(self._sources[source, table]),
            "ref": self._ref,
            "var": self._var,
            "env_var": lambda name, default=None: os.environ.get(name, default),
            "config": lambda *_, **__: "",
            "log": lambda *_, **__: "",
            "return": _return,
            "is_incremental": lambda: self._run.incremental,
            "execute": True,
            "this": self._this,
            "target": self._target,
            "adapter": SimpleNamespace(dispatch=self._dispatch, quote=project.dialect.quote),
        }

    def _call(self, macro: Entry, /, *arguments: Any, **keywords: Any) -> Any:
        self.called.add(macro.macro_sql)
        if (key := (macro.package_name, macro.name)) not in self._compiled:
            module = self.environment.from_string(macro.macro_sql, self._globals(key[0])).module
            self._compiled[key] = getattr(module, macro.name)
        try:
            return self._compiled[key](*arguments, **keywords)
        except _Returned as returned:
            return returned.args[0]

    def _dispatch(self, macro_name: str, macro_namespace: str = "") -> Callable[..., Any]:
        adapter = self._project.adapter
        for package in (self._project.name or "", macro_namespace, f"dbt_{adapter}", "dbt"):
            for prefix in (adapter, "default"):
                if macro := self._packages.get(package, {}).get(f"{prefix}__{macro_name}"):
                    return macro
        raise LookupError(f"no macro {macro_name}")

    def _ref(self, *names: str, version: object = None, v: object = None) -> _Relation:
        for node in self._named.get(names[-1], ()):
            wanted = version or v or node.latest_version
            if str(node.version) == str(wanted) and names[0] in (node.name, node.package_name):
                return self._relation(node)
        raise LookupError(f"no model {names[-1]}")

    def _var(self, name: str, default: Any = _NO_DEFAULT) -> Any:
        value = self._project.variables.get(name, default)
        if value is _NO_DEFAULT:
            raise LookupError(f"the variable {name} is not set")
        if isinstance(value, str) and "{{" in value:
            return self.environment.from_string(value, self._globals("")).render()
        return value

    def _relation(self, entry: Entry) -> _Relation:
        table = entry.table
        spelling = entry.relation_name or self._project.dialect.quote_table(table)
        if entry.setting("materialized") == "ephemeral":
            spelling = f"__dbt__cte__{table.name}"
        parts = {"name": table.name, "identifier": table.name, "schema": table.schema}
        return _Relation(spelling=spelling, database=table.database, **parts)


def _return(value: object) -> NoReturn:
    raise _Returned(value)
