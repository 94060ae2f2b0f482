"""A published table with no replica identity refuses every UPDATE and DELETE."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.dialects import tokenize
from dpone_impact_dagster.impact.dependents.whereabouts import Whereabouts, says, shown
from dpone_impact_dagster.lineage.carried import Inheritance
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.snapshots import Index, Snapshot
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.model.wording import listed

_SETTING = re.compile(r"REPLICA IDENTITY (DEFAULT|FULL|NOTHING|USING)")


@dataclass
class _Identity:
    mode: str
    primary: Index | None
    chosen: Index | None

    @property
    def exists(self) -> bool:
        keys = {"default": self.primary, "index": self.chosen}
        return self.mode == "full" or keys.get(self.mode) is not None

    def follow(self, step: Step, actions: Sequence[act.TableAction], table: TableName) -> None:
        """`actions` are those of the step that concern the table."""
        columns = {action.column for action in actions if isinstance(action, act.DropColumn)}

        def kept(index: Index | None) -> Index | None:
            dropped = index and (says(step, "drop", index.name) or columns & set(index.columns))
            return None if dropped else index

        self.primary, self.chosen = kept(self.primary), kept(self.chosen)
        if not actions:
            return
        spelt = " ".join(token.key for token in tokenize(step.sql, step.dialect) if token.key)
        if "PRIMARY KEY" in spelt:
            self.primary = Index(name=f"{table.name}_pkey", table=table)
        for mode in _SETTING.findall(spelt):
            self.mode = "index" if mode == "USING" else mode.lower()
            self.chosen = Index(name="", table=table)


def lost_identities(steps: Sequence[Step], catalog: Snapshot) -> Iterator[Finding]:
    published = _publishers(steps, catalog)
    if not published:
        return
    modes = {relation.table: relation.replica_identity for relation in catalog.relations}
    primary = {index.table: index for index in catalog.indexes if index.primary}
    chosen = {index.table: index for index in catalog.indexes if index.replica_identity}
    family, places = Inheritance(catalog), Whereabouts(catalog)
    # A partition's key is that of its table, and goes with it.
    before = {
        table: _Identity(
            modes[table], primary.get(family.whole_of(table), primary.get(table)), chosen.get(table)
        )
        for table in published
    }
    after = {table: replace(identity) for table, identity in before.items()}
    for step in steps:
        if step.only(act.Insert, act.Update, act.Delete, act.Query):
            continue
        named = [(a, places.find(step, a.table)) for a in step.each(act.TableAction)]
        for table in list(after):
            kin = {table, family.whole_of(table)}
            own = [action for action, tables in named if kin.intersection(tables)]
            after[table].follow(step, own, table)
            if any(isinstance(action, act.DropTable) for action in own):
                del after[table]
        for action, _ in named:
            places.follow(step, action)
    for table, identity in after.items():
        if before[table].exists and not identity.exists:
            yield Code.REPLICA_IDENTITY_LOST.finding(
                shown(table), publications=listed(published[table])
            )


def _publishers(steps: Sequence[Step], catalog: Snapshot) -> dict[TableName, list[str]]:
    """The publications that send each table's updates or deletes once the migration has run."""
    found: dict[TableName, list[str]] = {}
    for publication in catalog.publications:
        drops = [step for step in steps if says(step, "drop", "publication", publication.name)]
        if {"update", "delete"}.isdisjoint(publication.events):
            continue
        for sent in publication.tables:
            if not any(step.mentions(sent.table) or not says(step, "alter") for step in drops):
                found.setdefault(sent.table, []).append(publication.name)
    return found
