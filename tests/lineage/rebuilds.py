"""DuckDB rebuilds a project after each change to a source, and decides who is hurt."""

import re
from typing import NamedTuple

import duckdb

from dpone_impact_dagster.model.tables import TableName
from tests.lineage.projects import add, drop, effects, retype


class Model(NamedTuple):
    id: str
    table: TableName
    sql: str


def quoted(*parts):
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


class Warehouse:
    """Built models, parents first. A disturbance is SQL for other values of the column `{0}`."""

    def __init__(self, db, sources, models, disturbances):
        self._db, self._sources, self._disturbances = db, sources, disturbances
        self.models = models
        self._before = {model.id: self._fingerprint(model.table) for model in models}
        db.execute("create schema saved")
        for table in [*sources, *(model.table for model in models)]:
            db.execute(f"create table saved.{quoted(str(table))} as from {quoted(*table.parts)}")
        # Such as one that reads the clock: it can be seen to fail, but not to differ.
        self.unsteady = {model.id for model in models if self._rebuild(model)}
        self._restore(model.table for model in models)

    def columns_of(self, table):
        return [
            name for name, *_ in self._db.execute(f"describe {quoted(*table.parts)}").fetchall()
        ]

    def trials(self):
        """Each change, with the models that then fail to bind ("breaks") or differ ("changes")."""
        for table, columns in self._sources.items():
            yield add("extra", table=table), self._outcome(table, "*, 1 as extra")
            for column in columns:
                name = quoted(column)
                changes = [
                    (drop(column, table=table, after="renamed"), f"rename ({name} as renamed)")
                ]
                if len(self.columns_of(table)) > 1:
                    changes.append((drop(column, table=table), f"exclude ({name})"))
                for values in self._disturbances:
                    replaced = f"replace ({values.format(name)} as {name})"
                    changes.append((retype(column, table=table), replaced))
                for change, modifier in changes:
                    yield change, self._outcome(table, f"* {modifier}")

    def _outcome(self, source, select):
        self._replace(source, f"select {select} from saved.{quoted(str(source))}")
        outcome, changed = {}, [source]
        for model in self.models:
            if not any(
                re.search(rf"(?i)(?<!\w){re.escape(t.name)}(?!\w)", model.sql) for t in changed
            ):
                continue
            effect = self._rebuild(model)
            if effect == "changes" and model.id in self.unsteady:
                self._restore([model.table])
            elif effect:
                outcome[model.id] = effect
                if effect == "changes":
                    changed.append(model.table)
        self._restore(changed)
        return outcome

    def _rebuild(self, model):
        """A model that fails keeps its old table, as it does in dbt."""
        try:
            self._replace(model.table, model.sql)
        except duckdb.BinderException:
            return "breaks"
        except duckdb.Error:
            return "changes"
        return "changes" if self._fingerprint(model.table) != self._before[model.id] else None

    def _replace(self, table, sql):
        self._db.execute(f"create or replace table {quoted(*table.parts)} as {sql}")

    def _restore(self, tables):
        for table in tables:
            self._replace(table, f"from saved.{quoted(str(table))}")

    def _fingerprint(self, table):
        """The names of its columns, and its rows in any order."""
        found = self._db.execute(
            f"select sum(hash(_row)), count(columns(*)) from {quoted(*table.parts)} _row"
        )
        return [name for name, *_ in found.description], found.fetchall()


class Score:
    """What the plans say, beside what happened. Each set holds pairs of a change and a model."""

    def __init__(self, graph, warehouse, trials):
        self.hurt, self.broken = set(), set()
        self.listed, self.called_broken, self.unknown = set(), set(), set()
        models = {model.id for model in warehouse.models}
        for change, outcome in trials:
            said = {key: effect for key, effect in effects(graph, change).items() if key in models}
            self.hurt |= _pairs(change, outcome)
            self.broken |= _pairs(change, outcome, "breaks")
            self.listed |= _pairs(change, said)
            self.called_broken |= _pairs(change, said, "breaks")
            self.unknown |= _pairs(change, said, "unknown")

    @property
    def precision(self):
        """Of the models listed for a column, the share that some change to it was seen to hurt."""
        hurt, listed = (
            {(change.table, change.column, model) for change, model in pairs}
            for pairs in (self.hurt, self.listed)
        )
        return len(hurt & listed) / len(listed) if listed else 1


def _pairs(change, effects, only=None):
    return {(change, model) for model, effect in effects.items() if only in (None, effect)}
