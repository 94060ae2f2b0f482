"""Why an allowed migration may still have to wait: its turn, its window, another environment."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice

from dpone_impact_dagster.changes import natural_key
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.project.project import MigrationFile

WINDOW_CLOSED = "migration.window_closed"
_MOST_WAITS_SHOWN = 3
LedgerStage = Callable[[Migration], Stage]


def unfinished(bench: Workbench) -> Iterator[MigrationFile]:
    """The project's migrations that still need something, in order."""
    for file in bench.project.migrations().values():
        if not is_finished(bench, file):
            yield file


def is_finished(bench: Workbench, file: MigrationFile) -> bool:
    """A script is finished by name. dpone writes each new pack for a table to the same file."""
    if file.is_script and bench.history.applied_as(file.name):
        return True
    if not file.is_contract and not bench.history.entries(
        file.name, [stage for stage in Stage if stage.finished]
    ):
        return False
    try:
        proposal = bench.proposal(file)
    except InputError:
        return not file.is_contract and bench.history.is_finished(file.name)
    is_past = bool(proposal.contract and proposal.contract.is_past)
    return is_past or bench.history.stage(file.name, proposal.pack_id).finished


class Queue:
    """The unfinished migrations, read once and indexed by table for all who ask."""

    def __init__(self, bench: Workbench) -> None:
        self._waiting: list[tuple[MigrationFile, Proposal | InputError]] = []
        self._by_table: dict[str, list[int]] = defaultdict(list)
        self._of_any_table: list[int] = []
        files = [file for file in unfinished(bench) if not file.is_contract]
        self._keys = [natural_key(file.name) for file in files]
        for place, file in enumerate(files):
            try:
                proposal = bench.proposal(file)
            except InputError as error:
                self._waiting.append((file, error))
                self._of_any_table.append(place)
                continue
            self._waiting.append((file, proposal))
            for name in proposal.names:
                self._by_table[name].append(place)
            if not proposal.names:
                self._of_any_table.append(place)

    def before(self, proposal: Proposal) -> Iterator[tuple[MigrationFile, Proposal | InputError]]:
        """The earlier ones that may share a table with it."""
        places = set(self._of_any_table if proposal.names else range(len(self._waiting)))
        places.update(*(self._by_table[name] for name in proposal.names))
        key = natural_key(proposal.name)
        return (self._waiting[place] for place in sorted(places) if self._keys[place] < key)


def predecessors(bench: Workbench, proposal: Proposal) -> Iterator[Proposal | Finding]:
    """Earlier unfinished migrations of the same tables. One that cannot be read may be such."""
    if proposal.contract:
        return
    bench.queue = bench.queue or Queue(bench)
    for file, earlier in bench.queue.before(proposal):
        if isinstance(earlier, InputError):
            if file.target in (None, proposal.target_name):
                yield _waiting(file.name, f"cannot be read ({earlier})")
        elif earlier.target_name == proposal.target_name and _overlap(earlier, proposal):
            yield earlier


def holds(bench: Workbench, proposal: Proposal, ledger: LedgerStage | None = None) -> list[Finding]:
    waits = (
        earlier
        if isinstance(earlier, Finding)
        else _waiting(earlier.name, f"also touches {listed(_overlap(earlier, proposal))}")
        for earlier in predecessors(bench, proposal)
        if isinstance(earlier, Finding) or not (ledger and ledger(earlier.migration).finished)
    )
    found = list(islice(waits, _MOST_WAITS_SHOWN))
    if other := bench.project.settings.after:
        stage = History(bench.project.store_of(other)).stage(proposal.name, proposal.pack_id)
        if not stage.is_applied:
            message = f"{other} must apply this very SQL first, and there it is {stage}."
            found.append(Finding(f"migration.waits_for_environment:{other}", message))
    window = proposal.target.window
    if window and (opening := window.next_opening(bench.now())):
        message = f"The apply window of {proposal.target_name} next opens on {spoken(opening)}."
        found.append(Finding(WINDOW_CLOSED, message))
    return found


def _overlap(one: Proposal, other: Proposal) -> list[str]:
    if one.tables is None or other.tables is None:
        return ["tables that cannot be told from the SQL"]
    return sorted(str(table) for table in one.tables if any(map(table.may_be, other.tables)))


def _waiting(name: str, why: str) -> Finding:
    message = (
        f"The earlier migration {name} is unfinished and {why}. Apply or abandon it first, or "
        "use mark-applied if it has run."
    )
    return Finding(f"migration.waits_for:{name}", message)
