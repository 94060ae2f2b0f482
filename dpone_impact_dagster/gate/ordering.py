"""Whose turn it is: a migration waits for the earlier unfinished ones of the same tables."""

from collections import defaultdict, deque
from collections.abc import Iterator

from msgspec.structs import replace

from dpone_impact_dagster.changes.formats.files import SortKey
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.status import applied_as
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.project.project import MigrationFile, Project

_Waiting = tuple[MigrationFile, Proposal | InputError]


class Queue:
    def __init__(self, project: Project, history: History, proposals: Proposals) -> None:
        self._project, self._history, self._proposals = project, history, proposals
        self._revision = 0

    def predecessors(self, proposal: Proposal) -> Iterator[tuple[Proposal | None, Finding]]:
        """Each with why it comes first. One that cannot be read is None, and may touch anything."""
        if proposal.file.kind != "migration":
            return
        if proposal.file.revision:
            yield from self._earlier_revisions(proposal.file)
        for file, earlier in self._before(proposal):
            if isinstance(earlier, InputError):
                if file.target in (None, proposal.target.name):
                    yield None, Code.WAITS_FOR.finding(file.name, why=f"cannot be read ({earlier})")
            elif earlier.target.name == proposal.target.name and (
                shared := _overlap(earlier, proposal)
            ):
                yield (
                    earlier,
                    Code.WAITS_FOR.finding(file.name, why=f"also touches {listed(shared)}"),
                )

    def _earlier_revisions(self, file: MigrationFile) -> Iterator[tuple[Proposal | None, Finding]]:
        """Its tool would apply them on the way to it, whatever they touch and whoever objects."""
        for other in self._project.migrations().values():
            is_earlier = other.revision and other.target == file.target and other.order < file.order
            if is_earlier and not applied_as(self._history, other.name):
                try:
                    earlier = self._proposals.read(other)
                except InputError:
                    earlier = None
                yield earlier, Code.WAITS_FOR.finding(other.name, why="its tool would apply first")

    def _before(self, proposal: Proposal) -> Iterator[_Waiting]:
        """The earlier ones that may share a table with it."""
        self._index_up_to(key := proposal.file.order)
        places = set(self._of_any_table if proposal.names else range(len(self._waiting)))
        places.update(*(self._by_table[name] for name in proposal.names))
        return (self._waiting[place] for place in sorted(places) if self._keys[place] < key)

    def _index_up_to(self, key: SortKey) -> None:
        """Each file is read once for all who ask, and only when a later one does."""
        if self._revision != self._history.revision:
            self._revision = self._history.revision
            unfinished = self._proposals.unfinished("migration")
            # An application's revisions are deployed apart from the scripts, and hold up none.
            self._unread = deque(f for f in unfinished if not f.revision)
            self._waiting: list[_Waiting] = []
            self._keys: list[SortKey] = []
            self._by_table: dict[str, list[int]] = defaultdict(list)
            self._of_any_table: list[int] = []
        while self._unread and self._unread[0].order < key:
            file = self._unread.popleft()
            for path in (file.path, *file.namesakes):
                self._add(replace(file, path=path, namesakes=()))

    def _add(self, file: MigrationFile) -> None:
        place = len(self._waiting)
        self._keys.append(file.order)
        try:
            proposal = self._proposals.read(file)
        except InputError as error:
            self._waiting.append((file, error))
            self._of_any_table.append(place)
            return
        self._waiting.append((file, proposal))
        for name in proposal.names:
            self._by_table[name].append(place)
        if not proposal.names:
            self._of_any_table.append(place)


def _overlap(one: Proposal, other: Proposal) -> list[str]:
    if one.migration.is_empty or other.migration.is_empty:
        return []
    if one.tables is None or other.tables is None:
        return ["tables that cannot be told from the SQL"]
    return sorted(str(table) for table in one.tables if any(map(table.may_be, other.tables)))
