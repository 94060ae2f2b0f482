"""A migration: the exact SQL to run, in phases, whether it came from a pack or a script."""

from msgspec import Struct

from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.tables import TableName, TableShape
from dpone_impact_dagster.model.wording import suggestion

# The one phase of a flat pack, or of a script with no phase markers.
MAIN_PHASE = "main"


class Statement(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One statement. `number` counts from 1 through all phases, validations included."""

    number: int
    name: str
    sql: str
    line: int | None = None
    # It shares no transaction with its neighbours, unless the script opens one itself.
    autocommit: bool = False


class Phase(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Operations run first. Validations pair up and must agree; an odd last one must be empty."""

    name: str
    operations: tuple[Statement, ...] = ()
    validations: tuple[Statement, ...] = ()


class ListedChange(Struct, frozen=True, kw_only=True):
    """An entry of a pack's own `changes`."""

    change_type: str
    path: str
    actual: object = None
    desired: object = None
    risk: str | None = None


class Pack(Struct, frozen=True, kw_only=True):
    """What a dpone pack says beyond its SQL."""

    table: TableName
    strategy: str
    actual: TableShape | None
    desired: TableShape
    listed_changes: tuple[ListedChange, ...] = ()
    shadow_table: TableName | None = None
    # Shadow column to its expression over the old table. Outside `pack_id`, so never trusted alone.
    projection: dict[str, str] = {}
    # The manifest that an embedded impact plan points to, relative to the pack's folder.
    manifest_hint: str | None = None


class Migration(Struct, frozen=True, kw_only=True):
    """`pack_id` is always recomputed. A damaged pack says so in `blockers`."""

    name: str
    engine: str
    pack_id: str
    phases: tuple[Phase, ...]
    rollback: tuple[Statement, ...] = ()
    # Once this phase has started, the rollback is no longer possible.
    rollback_until: str | None = None
    pack: Pack | None = None
    blockers: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()

    @property
    def phase_names(self) -> tuple[str, ...]:
        return tuple(phase.name for phase in self.phases)

    @property
    def statements(self) -> list[Statement]:
        """In order, without the rollback."""
        return [s for phase in self.phases for s in (*phase.operations, *phase.validations)]

    @property
    def is_empty(self) -> bool:
        """Whether it is a script that nobody has written any SQL in yet."""
        return self.pack is None and bool(self.phases) and not self.statements

    def check_phase(self, phase: str | None) -> None:
        if phase not in (None, *self.phase_names):
            hint = suggestion(phase, self.phase_names)
            raise InputError(f"{self.name} has no phase {phase!r}. {hint}")
