"""Cheap marks that change whenever a migration needs a new plan or a new verdict."""

import hashlib
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from dpone_impact_dagster import lineage
from dpone_impact_dagster.changes.formats.sidecars import sidecar_path
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import DECISIONS, RESULTS
from dpone_impact_dagster.evidence.status import State, applied_as
from dpone_impact_dagster.gate.approvals import Approvals
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.gate.releases import Releases
from dpone_impact_dagster.gate.sources import EvidenceSources
from dpone_impact_dagster.gate.statuses import Statuses
from dpone_impact_dagster.impact.validity import end_of_life
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.project.config import Generator
from dpone_impact_dagster.project.generators import generators
from dpone_impact_dagster.project.project import Project

# The evidence of a migration that has no plan to keep current.
FINISHED, DELETED, UNREADABLE = "finished", "deleted", "unreadable"


class Stamp(NamedTuple):
    """A new `source` or `evidence` calls for a new plan, and a new `standing` for a new verdict."""

    source: str
    evidence: str
    standing: str


@dataclass
class Stamps:
    project: Project
    history: History
    proposals: Proposals
    sources: EvidenceSources
    approvals: Approvals
    statuses: Statuses
    releases: Releases
    _evidence: dict[str, str] = field(default_factory=dict)

    @cached_property
    def _generators(self) -> dict[str, Generator]:
        return generators(self.project)

    def names(self) -> list[str]:
        """Every migration, those that a command has yet to generate included."""
        return list({**self.project.migrations(), **self._generators})

    def of(self, name: str, saved_assets: set[bool | str], *, is_known: bool) -> Stamp | None:
        """None if it needs no watching. `saved_assets` has each `sources.dagster` that is saved."""
        file, generator = self.project.migrations().get(name), self._generators.get(name)
        past = _digest([e.digest for e in self.history.entries(name, (*DECISIONS, *RESULTS))])
        is_finished = file is not None and self.proposals.is_finished(file)
        if generator:
            source = _content(self.project.path(generator.manifest))
        elif file is None:
            return None if applied_as(self.history, name) else Stamp("", DELETED, past)
        elif is_finished and not is_known:
            return None
        else:
            source = _content(file.path) + _content(sidecar_path(file.path))
        if file is None or is_finished:
            return Stamp(source, FINISHED if file else "", past)
        try:
            proposal = self.proposals.read(file)
        except InputError as error:
            return Stamp(source, UNREADABLE, _digest(str(error)))
        if (setting := proposal.policy.sources.dagster) not in saved_assets:
            self.sources.save_assets(setting)
            saved_assets.add(setting)
        # Its id can also depend on other files, such as the version of a contract before it.
        evidence = self._evidence_of(proposal) + ("" if generator else short(proposal.pack_id))
        # And its risks on earlier files, and on a snapshot.
        evidence += _digest([change.kind for change in proposal.changes])
        return Stamp(source, evidence, self._standing(proposal, past))

    def _evidence_of(self, proposal: Proposal) -> str:
        key = f"{proposal.policy.model_dump_json()} {proposal.target.name} {proposal.manifest}"
        if key not in self._evidence:
            located = self.sources.located(proposal.policy.sources, proposal.target)
            files = lineage.evidence_files(located, proposal.manifest)
            self._evidence[key] = _digest(key, list(map(_touched, files)))
        return self._evidence[key]

    def _standing(self, proposal: Proposal, past: str) -> str:
        """Covers what changes with no new record: an expiry, a window, a wipe, a dead run."""
        now, status = self.history.now(), self.statuses.of(proposal)
        approvals = [
            (a.digest, end_of_life(a, proposal.policy) > now, (a.not_before or now) > now)
            for a in self.approvals.given_for(proposal)
        ]
        # An apply that Dagster is still running ends in a result, which is soon enough.
        is_running = (
            status.state == State.STARTED and status.open_start and status.open_start.run_id
        )
        notes = [
            note for note in status.notes if not (is_running and note.has(Code.UNANSWERED_START))
        ]
        waits_for = self.releases.next(proposal) if approvals else None
        kinds = [kind.watched(proposal) for kind in self.proposals.kinds_with_a_say(proposal)]
        return _digest(
            past, approvals, notes, waits_for if isinstance(waits_for, Finding) else None, kinds
        )


def _content(path: Path) -> str:
    return _content_while(path, _touched(path))


@cache
def _content_while(path: Path, touched: tuple[int, ...]) -> str:
    return _digest(path.read_bytes()) if touched else ""


def _touched(path: Path) -> tuple[int, ...]:
    """Evidence can be too large to read on every tick."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:12]
