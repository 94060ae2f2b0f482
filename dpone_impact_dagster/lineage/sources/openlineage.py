"""Jobs from OpenLineage. All events of a job are merged: one run is spread over several."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dpone_impact_dagster.lineage.names import Name, Namer, from_namespace, result_of
from dpone_impact_dagster.lineage.nodes import Evidence, Node, Reach, Read, Use
from dpone_impact_dagster.lineage.sources.files import Unreadable
from dpone_impact_dagster.lineage.sources.openlineage_events import (
    Entity,
    Event,
    Lineage,
    Origin,
    events_in,
)
from dpone_impact_dagster.lineage.sources.twins import Twins

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_INCOMPLETE = (
    "its events have no complete column lineage; have its producer send the columnLineage facet "
    "with transformations"
)
# Airflow's default owner, and a masked one.
_NOBODY = ("airflow", "***", "")
_VERBS = {
    "FILTER": "filters on",
    "JOIN": "joins on",
    "GROUP_BY": "groups by",
    "SORT": "sorts by",
    "WINDOW": "ranks by",
}
_WITHIN_A_COLUMN = ("WINDOW", "CONDITIONAL")


def files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(
        one for one in path.rglob("*") if one.suffix.lower() in _SUFFIXES and one.is_file()
    )


def read(
    paths: Sequence[Path], known: Mapping[str, Node], evidence: Evidence, namer: Namer
) -> None:
    history, found = _History(namer), list[Path]()
    for path in paths:
        if not (some := files(path)):
            evidence.lacks("missing", f"{path} holds no {', '.join(_SUFFIXES)} file.")
        found += some
    for file in found:
        try:
            faults = history.add_all(events_in(file, may_be_empty=len(found) > 1))
        except Unreadable as error:
            faults = [error]
        if faults:
            others = f" ({len(faults) - 1} more events there are bad)" if faults[1:] else ""
            evidence.lacks(faults[0].problem, f"{faults[0]}{others}")
    twins = Twins(known.values())
    evidence.nodes = [history.node(job_id, twins) for job_id in history.jobs]
    evidence.tables = dict.fromkeys(history.aliases)


@dataclass
class _Job:
    type: str = "job"
    owners: set[str] = field(default_factory=set)
    # Each input with its uses; each output with the columns that lineage explains.
    inputs: dict[Name, set[Use]] = field(default_factory=dict)
    outputs: dict[Name, set[str]] = field(default_factory=dict)
    parent_jobs: set[str] = field(default_factory=set)
    # A producer that does not send transformations leaves out filters and joins.
    reports_indirect: bool = False


class _History:
    def __init__(self, namer: Namer) -> None:
        self._namer = namer
        self.jobs: dict[str, _Job] = {}
        # Each dataset with all of its names, which symlinks join.
        self.aliases: dict[Name, set[Name]] = {}
        self._columns: dict[Name, set[str]] = {}
        self._owners: dict[Name, set[str]] = {}

    def add_all(self, events: Iterable[Event | Unreadable]) -> list[Unreadable]:
        faults = []
        for event in events:
            if isinstance(event, Unreadable):
                faults.append(event)
            else:
                self._add(event)
        return faults

    def _add(self, event: Event) -> None:
        if event.dataset:
            name, facets = self._dataset(event.dataset), event.dataset.facets
            if lineage := facets.lineage or facets.column_lineage:
                # Lineage with no job, as of a view: the dataset is the consumer.
                self._add_lineage(self._job(event.dataset, "dataset"), name, lineage)
        if not event.job:
            return
        job = self._job(event.job)
        job.owners |= _owners(event.job)
        for dataset in event.inputs or ():
            job.inputs.setdefault(self._dataset(dataset), set())
        for dataset in event.outputs or ():
            name = self._dataset(dataset)
            job.outputs.setdefault(name, set())
            for lineage in filter(None, (dataset.facets.column_lineage, dataset.facets.lineage)):
                self._add_lineage(job, name, lineage)
        lineage = event.job.facets.lineage
        for entry in (lineage and lineage.entries) or ():
            if entry.type == "JOB":
                self._add_lineage(self._job(entry) if entry.name else job, None, entry)
            else:
                self._add_lineage(job, self._name(entry), entry)

    def _job(self, job: Entity | Lineage, kind: str = "job") -> _Job:
        return self.jobs.setdefault(f"{job.namespace}/{job.name}", _Job(kind))

    def _name(self, dataset: Entity | Origin | Lineage, *, is_table: bool = False) -> Name:
        spelt = from_namespace(dataset.namespace or "", dataset.name or "", is_table=is_table)
        name = self._namer.aliased(spelt)
        self.aliases.setdefault(name, {name})
        return name

    def _dataset(self, dataset: Entity) -> Name:
        name, facets = self._name(dataset), dataset.facets
        for link in (facets.symlinks and facets.symlinks.identifiers) or ():
            other = self._name(link, is_table=link.type == "TABLE")
            if other not in self.aliases[name]:
                joined = self.aliases[name] | self.aliases[other]
                self.aliases.update(dict.fromkeys(joined, joined))
        fields = (facets.schema and facets.schema.fields) or ()
        self._columns.setdefault(name, set()).update(one.name.lower() for one in fields if one.name)
        self._owners.setdefault(name, set()).update(_owners(dataset))
        return name

    def _add_lineage(self, job: _Job, output: Name | None, lineage: Lineage) -> None:
        explained = job.outputs.setdefault(output, set()) if output else set()
        for origin in (*(lineage.dataset or ()), *(lineage.inputs or ())):
            self._add_origin(job, origin, output, "")
        for column, entry in (lineage.fields or {}).items():
            explained.add(column.lower())
            for origin in (*(entry.input_fields or ()), *(entry.inputs or ())):
                self._add_origin(job, origin, output, column)

    def _add_origin(self, job: _Job, origin: Origin, output: Name | None, column: str) -> None:
        if not origin.name:
            return
        if origin.type == "JOB":
            job.parent_jobs.add(f"{origin.namespace}/{origin.name}")
            return
        uses = job.inputs.setdefault(self._name(origin), set())
        if not origin.field:
            return
        job.reports_indirect |= bool(origin.transformations)
        steps = [(step.type, step.subtype or "") for step in origin.transformations or ()]
        for kind, subtype in steps or [("DIRECT", "")]:
            decides_rows = kind == "INDIRECT" and subtype not in _WITHIN_A_COLUMN
            verb = _VERBS.get(subtype, "reads" if kind == "INDIRECT" else "selects")
            uses.add(Use(origin.field, verb, "" if decides_rows else column.split(".")[0], output))

    def node(self, job_id: str, twins: Twins) -> Node:
        job = self.jobs[job_id]
        complete = job.reports_indirect and all(
            explained and explained >= self._columns.get(output, set())
            for output, explained in job.outputs.items()
        )
        uses: dict[Name, set[Use]] = {}
        for dataset, named in job.inputs.items():
            for name in self.aliases[dataset]:
                uses.setdefault(name, set()).update(self._under_every_name(named))
        reads = [
            Read(name, Reach.NOTHING if complete and named else Reach.UNKNOWN, tuple(named))
            for name, named in uses.items()
        ]
        for parent in job.parent_jobs - {job_id}:
            outputs = self._writes(self.jobs.get(parent, _Job())) or (result_of(parent),)
            reads += (Read(name, Reach.WHOLE) for name in outputs)
        owners = job.owners or {one for name in job.outputs for one in self._owners.get(name, ())}
        return Node(
            id=job_id,
            type=job.type,
            owner=min(owners, default=None),
            reads=tuple(reads),
            writes=tuple(w for w in self._writes(job) if not _is_run_of(twins.builder_of(w), job)),
            caveat=_INCOMPLETE if any(one.reach is not Reach.NOTHING for one in reads) else "",
        )

    def _writes(self, job: _Job) -> tuple[Name, ...]:
        return tuple(sorted({name for output in job.outputs for name in self.aliases[output]}))

    def _under_every_name(self, uses: Iterable[Use]) -> Iterable[Use]:
        for use in uses:
            for table in self.aliases[use.table] if use.table else (None,):
                yield Use(use.column, use.verb, use.output, table)


def _is_run_of(model: Node | None, job: _Job) -> bool:
    """Whether the job only runs a dbt model, whose SQL tells better what reaches its table."""
    if model is None or model.query is None:
        return False
    declared = [*(read.table for read in model.reads), *model.writes]
    return all(any(name.may_be(table) for table in declared) for name in job.inputs)


def _owners(entity: Entity) -> set[str]:
    listed = (entity.facets.ownership and entity.facets.ownership.owners) or ()
    return {owner.name for owner in listed if owner.name and owner.name not in _NOBODY}
