"""Telling apart the scripts of a project that hold the same SQL.

The first has the id of its content. Each further one has an id of its own, so that it runs, and
needs its own approval. A file that takes the place of one that is gone takes its id too, and so a
renamed file never runs twice.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count, islice

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.evidence.status import applied_as, stages_of
from dpone_impact_dagster.gate.other_ids import former_ids
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.ids import fingerprint, short
from dpone_impact_dagster.project.project import MigrationFile, Project


class Repeats:
    def __init__(
        self, project: Project, history: History, content_id: Callable[[MigrationFile], str]
    ) -> None:
        self._project, self._history, self._content_id = project, history, content_id
        self._revision = 0

    def id_of(self, file: MigrationFile, content_id: str) -> str:
        # An id that has been tried under this name stays, whatever has become of the other files.
        if tried := self._tried(file.name):
            most = len(self._history.migrations) + len(self._project.migrations())
            for pack_id in islice(_ids(content_id), most + 1):
                if short(pack_id) in tried:
                    return pack_id
            applied = applied_as(self._history, file.name)
            for former in former_ids(self._project, file) if applied else ():
                for pack_id in islice(_ids(former), most + 1):
                    if short(pack_id) in applied:
                        return pack_id
        self._index()
        free = (
            pack_id
            for pack_id in _ids(content_id)
            if not any(_rivals(file, holder) for holder in self._holders[short(pack_id)])
        )
        return next(islice(free, self._untried_before(file, content_id), None))

    def _tried(self, name: str) -> set[str]:
        started = {entry.pack for entry in self._history.entries(name, [RecordKind.STARTED])}
        return started | stages_of(self._history, name).keys()

    def _index(self) -> None:
        if self._revision == self._history.revision:
            return
        self._revision = self._history.revision
        self._holders: dict[str, list[MigrationFile]] = defaultdict(list)
        self._untried: dict[str, list[MigrationFile]] = defaultdict(list)
        self._unread: deque[MigrationFile] = deque()
        for file in self._project.migrations().values():
            stages, tried = stages_of(self._history, file.name), self._tried(file.name)
            for pack in tried:
                # The SQL of an abandoned file may come back under a new name, and carry on.
                if stages.get(pack) != Stage.ABANDONED:
                    self._holders[pack].append(file)
            if file.is_script and not tried:
                self._unread.append(file)

    def _untried_before(self, file: MigrationFile, content_id: str) -> int:
        """How many earlier files hold this SQL and have yet to take an id."""
        key = file.order
        while self._unread and self._unread[0].order < key:
            earlier = self._unread.popleft()
            with suppress(InputError):
                self._untried[self._content_id(earlier)].append(earlier)
        twins = [twin for twin in self._untried[content_id] if _rivals(file, twin)]
        return sum(twin.order < key for twin in twins)


def _ids(content_id: str) -> Iterator[str]:
    yield content_id
    for times in count(1):
        yield fingerprint({"repeats": content_id, "times": times})


def _rivals(one: MigrationFile, other: MigrationFile) -> bool:
    """Whether the two are different files that may share a ledger."""
    return one.name != other.name and (
        one.target == other.target or not (one.target and other.target)
    )
