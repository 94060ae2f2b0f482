"""Whether what a transaction really did stays within the plan that let it run."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from dpone_impact_dagster.changes.steps import migration_steps
from dpone_impact_dagster.changes.timeline import Timeline
from dpone_impact_dagster.changes.witnessed import as_change, told
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.model.blast_radius import BlastRadius, Consumer
from dpone_impact_dagster.model.changes import Change, Hazard, Risk
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.model.witnessed import WitnessedChange
from dpone_impact_dagster.model.wording import listed

# A swap is two renames, and which of the two risks it shows depends on where the commits fall.
_MOVES = {Risk.DIRECT_RENAME, Risk.SHADOW_CUTOVER}

# For a change that the plan does not list: the policy that guards its table, and whom it reaches.
Assess = Callable[[Change], tuple[Policy, BlastRadius]]


def changes_undone(history: History, pack_id: str, phases: Sequence[str]) -> tuple[Change, ...]:
    """What earlier tries of this SQL did beyond their plans. Every later plan includes it."""
    # Only results at these stages are opened, so that a long history stays cheap to read.
    stages = [RecordKind.PENDING, RecordKind.PARTIAL, RecordKind.ROLLED_BACK]
    outcomes = (record.outcome for record in history.about(pack_id, stages))
    seen = (c for outcome in outcomes if outcome for c in outcome.undone if c.phase in phases)
    return tuple(
        replace(change, summary=f"{change.summary}, as the engine showed in an earlier try")
        for change in dict.fromkeys(map(as_change, seen))
    )


class Overreach:
    """The judge of one apply's commits. `through_phase` is the last that the approvals cover."""

    def __init__(
        self, proposal: Proposal, plan: Plan, through_phase: str | None, assess: Assess
    ) -> None:
        self._proposal, self._plan, self._assess = proposal, plan, assess
        later = plan.phases[plan.phases.index(through_phase) + 1 :] if through_phase else ()
        self._planned = [change for change in proposal.changes if change.phase not in later]
        self.undone: tuple[WitnessedChange, ...] = ()
        # In observe mode, what gate mode would have refused.
        self.warnings: list[Finding] = []

    def __call__(self, harm: Sequence[WitnessedChange]) -> list[Finding]:
        refused: dict[WitnessedChange, Finding] = {}
        for seen in harm:
            change = as_change(seen)
            unapproved = set(change.risks) - self._approved_risks(seen)
            if not unapproved and any(_is_the_same(change, one) for one in self._planned):
                continue
            policy, radius = self._assess(change)
            unapproved &= set(policy.approval.required_for)
            listed_ids = {consumer.id for consumer in self._plan.impacted_consumers}
            if not unapproved and all(one.id in listed_ids for one in radius.consumers):
                continue
            words = _words(seen, change, unapproved, radius.consumers)
            if policy.enforced:
                refused[seen] = Code.EXCEEDS_PLAN.finding(change.table, **words)
            elif policy.enabled:
                self.warnings.append(Code.EXCEEDED_PLAN.finding(change.table, **words))
        self.undone = tuple(refused)
        return list(refused.values())

    def _approved_risks(self, seen: WitnessedChange) -> set[Risk]:
        """A risk is approved for the table that the plan shows it on, and not for any other."""
        names = list(self._names_of(seen))
        about_it = [c for c in self._planned if _may_touch(c, names, seen)]
        risks = {risk for change in about_it for risk in change.risks}
        # A plan that started earlier may show fewer risks than the SQL is read to have today.
        risks -= set(self._proposal.policy.approval.required_for) - set(
            self._plan.required_approvals
        )
        if risks & _MOVES:
            risks |= {*_MOVES, Risk.COMPATIBILITY_BREAKING}
        if not any(_may_destroy(change, seen, about_it) for change in about_it):
            risks.discard(Risk.DATA_DESTRUCTIVE)
        return risks

    def _names_of(self, seen: WitnessedChange) -> Iterator[TableName]:
        """The plan knows a table by its parent's name, or by one that an earlier step took away."""
        table = seen.table
        if self._plan.target.sink_type == "duckdb" and table.schema == "main":
            table = TableName(table.name)  # `warehouse.orders` can leave this schema out
        yield from (table, *seen.parents)
        for names in self._renamings:
            if any(map(table.may_be, names)):
                yield from names

    @cached_property
    def _renamings(self) -> list[list[TableName]]:
        timeline = Timeline.of(migration_steps(self._proposal.migration))
        names = ([name for _, name in relation.names if name] for relation in timeline.relations)
        return [its_names for its_names in names if len(its_names) > 1]


def _is_the_same(change: Change, planned: Change) -> bool:
    if not (change.table and planned.table and change.table.may_be(planned.table)):
        return False
    return (change.kind, change.column) == (planned.kind, planned.column)


def _may_touch(planned: Change, names: Sequence[TableName], seen: WitnessedChange) -> bool:
    if planned.cascade:
        return True
    if planned.table is None:
        # An index or a publication is changed by its own name, which does not give the table's.
        return planned.hazard is not Hazard.NONE or seen.kind.endswith("_constraint")
    return any(map(planned.table.may_be, names))


def _may_destroy(planned: Change, seen: WitnessedChange, others: Sequence[Change]) -> bool:
    """An approval to lose one column does not cover another column, or whole rows."""
    if Risk.DATA_DESTRUCTIVE not in planned.risks:
        return False
    if planned.column is None or planned.cascade:
        return True
    if seen.column is None:
        return seen.kind == "overwrite_rows" and planned.kind == "overwrite_column"
    column = seen.column.casefold()
    renamed = (c for c in others if c.kind == "rename_column" and c.after and c.column)
    first_names = {str(c.column).casefold() for c in renamed if str(c.after).casefold() == column}
    return planned.column.casefold().partition(".")[0] in {column, *first_names}


def _words(
    seen: WitnessedChange, change: Change, unapproved: set[Risk], consumers: Sequence[Consumer]
) -> dict[str, str]:
    reached = (f"{c.id} ({c.owner})" if c.owner else c.id for c in consumers)
    risks = listed(risk for risk in change.risks if risk in unapproved)
    return {
        "did": told(seen),
        "why": f"Nobody approved {risks} for that" if risks else "The plan leaves out its readers",
        "consumers": listed(reached) or "no known consumer",
    }
