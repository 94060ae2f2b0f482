"""What a statement does to those who use a table while it runs."""

from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.model.wording import counted

HeldOut = Literal["nobody", "writers of its rows", "writers", "readers and writers", "unknown"]
Work = Literal["none", "scan", "rewrite"]
Probe = Literal["cast", "copied_column", "cutover"]

_PURPOSES: dict[Probe, str] = {
    "cast": "to see that every value survives the cast",
    "copied_column": "to compare the dropped column with its copy",
    "cutover": "to see that the new table lacks none of its rows",
}


class LockAdvice(Struct, frozen=True, kw_only=True):
    """One statement on one table. It follows the table's size, so it belongs in no id."""

    statement: int
    table: str
    # PostgreSQL's name for the mode. On ClickHouse, `mutation` or `merge`.
    lock: str
    holds_out: HeldOut
    work: Work
    # False if `work` is the worst case, for want of a snapshot or a query plan.
    certain: bool = True
    rows: int | None = None
    bytes: int | None = None
    safe_form: str | None = None
    # A later statement of the same transaction, through whose scan or rewrite the lock is kept.
    held_through: int | None = None
    # What apply itself reads the table for, under this lock. `work` includes it.
    probe: Probe | None = None

    @property
    def stops_others(self) -> bool:
        return self.holds_out in ("writers", "readers and writers")

    @property
    def is_blocking(self) -> bool:
        """Whether others wait for a time that grows with a table."""
        return self.stops_others and (self.work != "none" or self.held_through is not None)

    @property
    def doing(self) -> str:
        """Such as `rewrites` or `may scan`."""
        return f"{self.work}s" if self.certain else f"may {self.work}"

    @property
    def probe_sentence(self) -> str:
        if self.probe is None:
            return ""
        return f"Apply reads the table under that lock, {_PURPOSES[self.probe]}."

    @property
    def size(self) -> str:
        """Such as `about 1,200,000 rows, 96 MB`. Empty if unknown."""
        parts = [f"about {counted(self.rows, 'row')}"] if self.rows else []
        if self.bytes and self.bytes >= 2**30:
            parts.append(f"{self.bytes / 2**30:,.1f} GB")
        elif self.bytes and self.bytes >= 2**20:
            parts.append(f"{self.bytes // 2**20:,} MB")
        return ", ".join(parts)
