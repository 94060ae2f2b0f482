"""Drift: what has changed in a target with no migration, whom it hurts, and telling them once."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster import lineage
from dpone_impact_dagster.apply.ledger.table import statements_done
from dpone_impact_dagster.drift import catalogs, loaders
from dpone_impact_dagster.drift.catalogs import Tables
from dpone_impact_dagster.drift.explanations import explained
from dpone_impact_dagster.evidence.drift import baseline_of, last_report, save_baseline, save_report
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.gate.drift_baselines import first_baseline
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.gate.sources import EvidenceSources, with_owners
from dpone_impact_dagster.gate.terms import person_named
from dpone_impact_dagster.impact.policy import Policy, same_person
from dpone_impact_dagster.model.blast_radius import Consumer, Effect
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.drift import Acceptance, Baseline, Drift, DriftReport, drift_id
from dpone_impact_dagster.model.errors import ImpactError, InputError, Refusal
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.notify.delivery import send
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.connections import connect
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.report.drift import drift_message
from dpone_impact_dagster.targets import SqlError, Target, can_execute

_HARMLESS = (Hazard.NONE, Hazard.COLUMN_ADDED)


class _Look(Struct, frozen=True):
    report: DriftReport
    # The baseline with the migrations since, and with what has appeared.
    baseline: Baseline
    now: Tables
    retired: list[Change]


class DriftWatch:
    def __init__(
        self, project: Project, history: History, proposals: Proposals, sources: EvidenceSources
    ) -> None:
        self._project, self._history = project, history
        self._proposals, self._sources = proposals, sources

    @property
    def targets(self) -> list[ProjectTarget]:
        return [t for t in self._project.targets.values() if t.connection and can_execute(t.type)]

    @cached_property
    def policy(self) -> Policy:
        """Any table can drift, so the consumers and owners of every manifest count."""
        return self._project.policy(None, *self._project.manifests)

    def check(self) -> list[DriftReport]:
        """Look at each target, keep what was found, and tell the owners who have not heard."""
        return self._for_each_target(self._check)

    def accept(self, by: str, reason: str) -> list[DriftReport]:
        """Make each target as it is now the baseline, and return the drift that this accepts."""
        by = person_named(by)
        return self._for_each_target(lambda target: self._accept(target, by, reason))

    def accept_as_seen(self, target: str, seen: str, by: str, reason: str) -> DriftReport:
        """One target's drift, unless what hurts is no longer that which has the id `seen`."""
        if not (watched := [one for one in self.targets if one.name == target]):
            raise InputError(f"The project has no target {target!r} with a connection.")
        return self._accept(watched[0], person_named(by), reason, seen)

    def of_table(self, target: ProjectTarget, table: TableName) -> DriftReport:
        """A look that keeps nothing and tells nobody, so that many can run at once."""
        return self._look(target, table).report

    def loaded_tables(self, target: ProjectTarget) -> dict[TableName, bool]:
        """Those that the evidence knows and dbt does not build, and which are dbt's sources."""
        graph, found = self._graph(target), dict[TableName, bool]()
        built = _dbt_builds(graph)
        for evidence in graph.evidence:
            for name in evidence.tables:
                table = TableName(name.table, name.schema)
                if name.schema and graph.same(name, graph.name_of(table)) and not built(table):
                    found[table] = found.get(table) or evidence.source == "dbt_manifest"
        return found

    def _for_each_target(self, act: Callable[[ProjectTarget], DriftReport]) -> list[DriftReport]:
        """One that is down must not hide the drift of the others."""
        if not self.targets:
            raise InputError(
                "Drift shows in a target's catalog, and there is no target with a connection. "
                "Run this beside an impact.yaml that has one; `dpone-impact init` writes it."
            )
        reports = []
        for target in self.targets:
            try:
                reports.append(act(target))
            except ImpactError as error:
                why = error.finding.worded(f"{target.name} was not checked.")
                reports.append(DriftReport(target=target.name, checked_at=None, warnings=(why,)))
        return reports

    def _check(self, target: ProjectTarget) -> DriftReport:
        look, store = self._look(target), self._project.store
        try:
            save_baseline(store, target.name, look.baseline)
            save_report(store, look.report)
        except ImpactError as error:
            untold = error.finding.worded(after="So nobody was told.")
            return replace(look.report, warnings=(*look.report.warnings, untold))
        report = look.report
        for owner, team in sorted(self.policy.teams.items()):
            if team.channel:
                report = self._tell(report, owner, team.channel)
        return report

    def _tell(self, report: DriftReport, owner: str, channel: str) -> DriftReport:
        news = [
            drift
            for drift in report.drift
            if owner not in drift.told
            and any(same_person(consumer.owner or "", owner) for consumer in drift.consumers)
        ]
        if not news:
            return report
        text = drift_message(news, owner, self._project.environment)
        if error := send(f"owners.{owner}.channel", channel, text, "warning"):
            missed = Code.NOTIFICATION_UNDELIVERED.finding(owner, error=error)
            return replace(report, warnings=(*report.warnings, missed))
        marked = (replace(d, told=(*d.told, owner)) if d in news else d for d in report.drift)
        report = replace(report, drift=tuple(marked))
        save_report(self._project.store, report)
        return report

    def _accept(
        self, target: ProjectTarget, by: str, reason: str, seen: str | None = None
    ) -> DriftReport:
        look, store = self._look(target), self._project.store
        if seen is not None and seen != drift_id(look.report.drift):
            raise Refusal(Code.DRIFT_HAS_CHANGED.finding(target.name))
        retired = {(change.table, change.column) for change in look.retired}
        tables = tuple(
            replace(
                known,
                columns=tuple(
                    replace(c, is_retired=(name, c.name) in retired) for c in known.columns
                ),
            )
            for name, known in look.now.items()
        )
        changes = tuple(drift.change.summary for drift in look.report.drift)
        accepted = Acceptance(by=by, at=self._history.now(), reason=reason, changes=changes)
        acceptances = look.baseline.acceptances
        if changes:
            acceptances += (accepted,)
        save_baseline(
            store, target.name, replace(look.baseline, tables=tables, acceptances=acceptances)
        )
        save_report(store, DriftReport(target=target.name, checked_at=accepted.at))
        return look.report

    def _look(self, target: ProjectTarget, only: TableName | None = None) -> _Look:
        store, graph = self._project.store, self._graph(target)
        warnings: list[Finding] = []
        with connect(self._project, target, read_only=True) as database:
            steps, snapshot = _at_rest(database)
            if not (baseline := baseline_of(store, target.name)):
                setting = self.policy.sources.database
                baseline = first_baseline(store, target.name, setting, database, snapshot)
                warnings.append(Code.DRIFT_BASELINE_STARTED.finding(target.name))
            now, built = catalogs.tables_in(snapshot), _dbt_builds(graph)
            now = {name: known for name, known in now.items() if not built(name)}
            watched = {name: known for name, known in now.items() if not only or name.may_be(only)}
            retired = list(_retired(database, watched, graph, warnings))
        elsewhere, until = self._run_elsewhere(target, baseline.recorded_until)
        known = catalogs.by_name(table for table in baseline.tables if not built(table.table))
        known = explained(known, steps[baseline.ledger_steps :] + elsewhere, now, database.dialect)
        known = catalogs.with_newcomers(known, now)
        accepted = {(name, c.name) for name, t in known.items() for c in t.columns if c.is_retired}
        changes = [
            change
            for change in catalogs.differences(known, now, database.dialect)
            if change.table and (not only or change.table.may_be(only))
        ]
        changes += [change for change in retired if (change.table, change.column) not in accepted]
        found, gaps = self._traced(target, graph, changes)
        # What appeared and went again is undone, unless somebody had begun to rely on it.
        undone = [d for d in found if catalogs.was_new(d.change, known) and not _breaks_any(d)]
        known = catalogs.without(known, (drift.change for drift in undone))
        found = [drift for drift in found if drift not in undone]
        is_blind = self.policy.unknown_dependency == "block" and bool(gaps)
        report = DriftReport(
            target=target.name,
            checked_at=self._history.now(),
            drift=tuple(found),
            gaps=gaps,
            is_harmful=any(d.consumers or (is_blind and d.change.risks) for d in found),
            warnings=tuple(warnings),
        )
        moved = replace(
            baseline, tables=tuple(known.values()), ledger_steps=len(steps), recorded_until=until
        )
        return _Look(report, moved, now, retired)

    def _graph(self, target: ProjectTarget) -> lineage.Graph:
        return self._sources.graph(self.policy.sources, target, None)

    def _traced(
        self, target: ProjectTarget, graph: lineage.Graph, changes: Sequence[Change]
    ) -> tuple[list[Drift], tuple[Finding, ...]]:
        if not changes:
            return [], ()
        radius = with_owners(lineage.blast_radius(graph, changes), graph, self.policy)
        hurt: dict[int, list[Consumer]] = {cause: [] for cause in range(len(changes))}
        for consumer in radius.consumers:
            for cause in consumer.causes:
                is_grave = cause in consumer.grave_causes
                effect = consumer.effect if is_grave else Effect.CHANGES
                if effect is Effect.BREAKS or changes[cause].hazard not in _HARMLESS:
                    own = replace(consumer, effect=effect, causes=(), grave_causes=(), routes=())
                    is_its_own = effect is consumer.effect and changes[cause].column in own.columns
                    if len(consumer.causes) > 1 and not is_its_own:
                        # Its reason and its columns are those of the gravest change.
                        own = replace(own, reason="is reached by this change too", columns=())
                    hurt[cause].append(own)
        last = last_report(self._project.store, target.name)
        earlier = {drift.identity: drift for drift in (last.drift if last else ())}
        found = []
        for cause, change in enumerate(changes):
            drift = Drift(target=target.name, change=change, first_seen=self._history.now())
            seen = earlier.get(drift.identity, drift)
            found.append(replace(seen, change=change, consumers=tuple(hurt[cause])))
        empty = (Code.DEPENDENCY_GRAPH_EMPTY.finding(),) if radius.graph_is_empty else ()
        return found, radius.gaps + empty

    def _run_elsewhere(
        self, target: ProjectTarget, since: datetime | None
    ) -> tuple[list[str], datetime | None]:
        """The SQL that the ledger has not seen, and the time of the last record of any."""
        history, kinds = self._history, (RecordKind.APPLIED, RecordKind.MARKED)
        statements, until = [], since
        for file in self._project.migrations().values():
            entries = history.entries(file.name, kinds)
            # dpone writes each new pack to the same file, and a second apply is recorded too.
            first = next((entry for entry in entries if entry.pack == entries[-1].pack), None)
            if file.kind != "migration" or not first or (since and first.at <= since):
                continue
            until = max(until or first.at, first.at)
            try:
                proposal = self._proposals.read(file)
            except InputError:
                continue
            in_ledger = proposal.target.has_ledger and first.kind == RecordKind.APPLIED
            if proposal.target.name == target.name and not in_ledger:
                migration = proposal.migration
                if file.revision:
                    migration = self._project.read_migration(file, target.type)
                statements += [statement.sql for statement in migration.statements]
        return statements, until


def _at_rest(database: Target) -> tuple[list[str], Snapshot]:
    """The ledger and the catalog as of one moment, or a running migration would look like drift."""
    steps = statements_done(database)
    for _ in range(3):
        snapshot, before, steps = database.snapshot(), steps, statements_done(database)
        if len(before) == len(steps):
            return steps, snapshot
    raise ImpactError("A migration is running there. Try again later.", transient=True)


def _dbt_builds(graph: lineage.Graph) -> Callable[[TableName], bool]:
    ours = {n.id for e in graph.evidence if e.source == "dbt_manifest" for n in e.nodes}
    return lambda table: any(node.id in ours for node in graph.writers_of(graph.name_of(table)))


def _retired(
    database: Target, tables: Tables, graph: lineage.Graph, warnings: list[Finding]
) -> Iterator[Change]:
    for name, known in tables.items():
        question = loaders.retirement_query(known, database.dialect)
        if question and graph.readers_of(graph.name_of(name)):
            columns, sql = question
            try:
                [answers] = database.query(sql)
            except SqlError as error:
                warnings.append(Code.PROBE_SKIPPED.finding(name, error=error))
                continue
            yield from (
                loaders.retirement(name, c) for c, yes in zip(columns, answers, strict=True) if yes
            )


def _breaks_any(drift: Drift) -> bool:
    return any(consumer.effect is not Effect.CHANGES for consumer in drift.consumers)
