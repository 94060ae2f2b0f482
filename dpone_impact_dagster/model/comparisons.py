"""How a consumer's rows differ after a change. It holds counts and ratios, and never a value."""

from collections.abc import Iterable

from msgspec import Struct

from dpone_impact_dagster.model.wording import counted, listed


class ColumnDifference(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    # Among the rows that are there both before and after.
    values_differing: int
    # -0.99 when its total falls by 99%. None for what is no number, or added up to zero.
    total_change: float | None = None


class Comparison(Struct, frozen=True, kw_only=True, omit_defaults=True):
    consumer: str
    # Set only when there were rows, and all that could be compared is the same.
    identical: bool = False
    rows_before: int = 0
    rows_after: int = 0
    rows_gained: int = 0
    rows_lost: int = 0
    rows_differing: int = 0
    columns: tuple[ColumnDifference, ...] = ()
    columns_gained: tuple[str, ...] = ()
    columns_lost: tuple[str, ...] = ()
    # They differ between two builds of the same SQL, as a clock does, and were left out.
    unstable_columns: tuple[str, ...] = ()
    # For a dashboard, which has no rows of its own: the models that it shows.
    judged_by: tuple[str, ...] = ()
    not_compared: str | None = None

    @property
    def differs(self) -> bool:
        return not (self.identical or self.not_compared)


def described(comparisons: Iterable[Comparison]) -> list[str]:
    """A line for each finding, with the differences first: "revenue.total: -99% in total, …"."""
    ordered = sorted(comparisons, key=lambda one: (not one.differs, one.identical, one.consumer))
    return [line for comparison in ordered for line in _lines(comparison)]


def _lines(one: Comparison) -> list[str]:
    if one.not_compared:
        return [f"{one.consumer}: not compared, because {one.not_compared}"]
    if one.judged_by:
        said = "identical, as is all that it shows" if one.identical else "shows rows that differ"
        return [f"{one.consumer}: {said} ({listed(one.judged_by)})"]
    unstable = listed(one.unstable_columns)
    aside = f", leaving out the unstable {unstable}" if unstable else ""
    if one.identical:
        return [f"{one.consumer}: identical in {counted(one.rows_after, 'row')}{aside}"]
    facts = {
        f"gains {counted(one.rows_gained, 'row')}": one.rows_gained,
        f"loses {counted(one.rows_lost, 'row')}": one.rows_lost,
        f"differs in {counted(one.rows_differing, 'row')}": one.rows_differing,
        f"gains the column {listed(one.columns_gained)}": one.columns_gained,
        f"loses the column {listed(one.columns_lost)}": one.columns_lost,
    }
    summary = ", ".join(fact for fact, holds in facts.items() if holds) or "differs"
    return [
        f"{one.consumer}: {summary}; it had {counted(one.rows_before, 'row')}{aside}",
        *(f"{one.consumer}.{column.name}: {_movement(column)}" for column in one.columns),
    ]


def _movement(column: ColumnDifference) -> str:
    count = column.values_differing
    parts = [f"{counted(count, 'value')} {'differs' if count == 1 else 'differ'}"] if count else []
    if change := column.total_change:
        size = abs(change) * 100
        # Nearly all is not all, so what would round to 100% keeps its decimals.
        digits = f"{size:,.0f}" if size >= 10 and not 99.5 <= size < 100 else f"{size:.4g}"
        sign = "+" if change > 0 else "\N{MINUS SIGN}"
        parts.insert(0, f"{sign}{digits}% in total")
    return ", ".join(parts)
