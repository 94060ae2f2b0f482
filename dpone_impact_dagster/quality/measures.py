"""How each check is measured. Most only add an aggregate to the one scan of the table."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from statistics import median
from typing import Any

from msgspec import Struct

from dpone_impact_dagster.contracts.checks import Check
from dpone_impact_dagster.contracts.thresholds import accepts, as_number
from dpone_impact_dagster.dialects.types import Kind
from dpone_impact_dagster.model.wording import counted, listed
from dpone_impact_dagster.quality.checked_table import CannotRun, CheckedTable
from dpone_impact_dagster.quality.column_types import is_as_declared
from dpone_impact_dagster.quality.conditions import all_present, bad_row
from dpone_impact_dagster.quality.memory import Memory
from dpone_impact_dagster.quality.sql_rules import rule_result

ROWS = "count(*)"
_DAY = timedelta(days=1)


class Reading(Struct, frozen=True):
    """`passed` is None while there is nothing to compare with. `bad_rows` is an SQL condition."""

    passed: bool | None
    message: str
    observed: float | None = None
    bad_rows: str = ""


class Measure(Struct, frozen=True):
    """`read` is given the value of each aggregate, and may ask further questions."""

    aggregates: tuple[str, ...]
    read: Callable[..., Reading]


class Measurer:
    def __init__(self, checked: CheckedTable, memory: Memory, now: datetime) -> None:
        self.checked, self.memory, self.now = checked, memory, now
        self._days: dict[tuple[str, date, int], dict[date, int]] = {}

    def measure(self, check: Check) -> Measure:
        builders = {
            "columns": self._columns,
            "rowCount": self._row_count,
            "sql": self._sql,
            "duplicateValues": self._duplicates,
            "foreignKey": self._foreign_key,
            "latency": self._latency,
            "availability": self._availability,
            "volume": self._daily_volume if check.columns else self._whole_volume,
            "partitions": self._partitions,
            **dict.fromkeys(("nullRate", "cardinality", "mean"), self._drift),
        }
        return builders.get(check.metric, self._bad_rows)(check)

    def _columns(self, check: Check) -> Measure:
        checked, faults = self.checked, []
        for field in checked.table.fields:
            if (column := checked.find(field.name)) is None:
                faults.append(f"{field.name} is missing")
            elif not is_as_declared(field, checked.type(field.name), checked.dialect):
                declared = field.physical_type or field.logical_type
                faults.append(f"{field.name} is {column.type}, not {declared}")
        message = listed(faults) or "every column is there"
        return Measure((), lambda: Reading(not faults, message, len(faults)))

    def _row_count(self, check: Check) -> Measure:
        return Measure((ROWS,), lambda rows: _judged(check, rows, counted(rows, "row")))

    def _sql(self, check: Check) -> Measure:
        def read() -> Reading:
            value = rule_result(self.checked, check)
            return _judged(check, value, f"the query gives {value}")

        return Measure((), read)

    def _bad_rows(self, check: Check) -> Measure:
        condition = bad_row(self.checked, check)
        what = {"nullValues": "null", "missingValues": "missing"}.get(check.metric, "invalid")
        return Measure(
            (self.checked.dialect.count_if(condition), ROWS),
            lambda bad, rows: _share(check, bad, rows, what, condition),
        )

    def _duplicates(self, check: Check) -> Measure:
        checked, columns = self.checked, [self.checked.column(name) for name in check.columns]
        keys, present = checked.together(columns), all_present(columns)
        distinct = f"count(DISTINCT {keys})"
        if len(columns) > 1:
            distinct = checked.dialect.count_distinct_if(keys, present)
        return Measure(
            (checked.dialect.count_if(present), distinct, ROWS),
            lambda keyed, keys, rows: _share(
                check, keyed - (keys or 0), rows, "repeats of a key", bad_row(checked, check)
            ),
        )

    def _foreign_key(self, check: Check) -> Measure:
        checked, condition = self.checked, bad_row(self.checked, check)

        def read(rows: int) -> Reading:
            [(bad,)] = checked.database.query(
                f"SELECT count(*) FROM {checked.sql} WHERE {condition}"
            )
            what = f"without a match in {check.arguments['key'].table}"
            return _share(check, bad, rows, what, condition)

        return Measure((ROWS,), read)

    def _newest(self, name: str, before: datetime) -> str:
        checked = self.checked
        earlier = checked.compared(name, "<", before)
        return checked.wall(name, f"max(CASE WHEN {earlier} THEN {checked.column(name)} END)")

    def _latency(self, check: Check) -> Measure:
        checked, [name], limit = self.checked, check.columns, check.arguments["period"]

        def read(newest: date | None) -> Reading:
            if newest is None:
                return Reading(False, f"no row has a {name} in the past")
            moment = _naive(newest)
            if checked.type(name).kind == Kind.DATE:
                # A date stands for its whole day.
                moment += _DAY
            age = max(self.now - moment.replace(tzinfo=checked.zone(name)), timedelta(0))
            message = f"the newest {name} is {spoken(age)} old; at most {spoken(limit)} is allowed"
            return Reading(age <= limit, message, round(age.total_seconds()))

        # One row that is dated far ahead must not keep the table fresh for good.
        return Measure((self._newest(name, self.now + timedelta(hours=1)),), read)

    def _availability(self, check: Check) -> Measure:
        checked, [name], written = self.checked, check.columns, check.arguments["time"]
        try:
            deadline = time.fromisoformat(written)
        except ValueError:
            raise CannotRun(f"{written!r} is not a time such as 06:00 or 06:00+01:00") from None
        local = self.now.astimezone(deadline.tzinfo or checked.zone(name))
        due = local.date() - _DAY * (1 if local.time() >= deadline.replace(tzinfo=None) else 2)

        def read(newest: date | None) -> Reading:
            landed = newest is not None and _naive(newest).date() == due
            state = "has landed" if landed else f"was due by {written} on {due + _DAY}"
            return Reading(landed, f"the day {due} {state}")

        return Measure((self._newest(name, _naive(due + _DAY)),), read)

    def _counts(self, check: Check, last: date) -> dict[date, int]:
        """Rows by day up to `last`. A staging table's days stand in for the published ones."""
        checked, [name], days = self.checked, check.columns, check.arguments["days"]
        if (name, last, days) not in self._days:
            history = checked.beside(checked.table) if checked.is_staging else checked
            counts = _day_counts(history, name, last, days) if history.shape else {}
            loaded = _day_counts(checked, name, last, days) if checked.is_staging else {}
            self._days[name, last, days] = counts | loaded
        return self._days[name, last, days]

    def _today(self, name: str) -> datetime:
        return _naive(self.now.astimezone(self.checked.zone(name)).date())

    def _daily_volume(self, check: Check) -> Measure:
        [name] = check.columns

        def read(newest: date | None) -> Reading:
            if newest is None:
                return Reading(None, f"no finished day has rows by {name}")
            last = _naive(newest).date()
            counts = self._counts(check, last)
            earlier = [count for day, count in counts.items() if day < last]
            subject = f"{last} has {counted(counts[last], 'row')}"
            that_day = _within(self.checked, name, last, last)
            return _against_median(check, counts[last], earlier, subject, that_day)

        today = self._today(name)
        end = today + _DAY if check.arguments["include_today"] else today
        return Measure((self._newest(name, end),), read)

    def _partitions(self, check: Check) -> Measure:
        """Gaps before the newest day. That the newest is late is a matter of freshness."""
        checked, [name] = self.checked, check.columns

        def read(oldest: date, newest: date | None) -> Reading:
            if newest is None:
                return Reading(False, f"no day has rows by {name}")
            last = _naive(newest).date()
            counts = self._counts(check, last)
            first = min(_naive(oldest).date(), *counts)
            window = (last - _DAY * back for back in range(check.arguments["days"], 0, -1))
            missing = [day for day in window if day >= first and day not in counts]
            message = f"no rows for {listed(missing)}" if missing else f"no gap up to {last}"
            return Reading(not missing, message, len(missing))

        oldest = checked.wall(name, f"min({checked.column(name)})")
        return Measure((oldest, self._newest(name, self._today(name) + _DAY)), read)

    def _whole_volume(self, check: Check) -> Measure:
        def read(rows: int) -> Reading:
            today, known = self.now.date(), self.memory.row_counts
            kept = sorted(known)[-check.arguments["days"] - 1 :]
            # Today's own earlier count serves only until there is another day.
            earlier = [known[day] for day in kept if day < today] or list(known.values())
            earlier = earlier[-check.arguments["days"] :]
            reading = _against_median(check, rows, earlier, counted(rows, "row"), "")
            if reading.passed is not False:
                self.memory.row_counts = {day: known[day] for day in kept} | {today: rows}
            return reading

        return Measure((ROWS,), read)

    def _drift(self, check: Check) -> Measure:
        checked, [name], metric = self.checked, check.columns, check.metric
        column = checked.column(name)
        if metric == "mean" and not checked.type(name).is_number:
            raise CannotRun(f"{name} is not a number, so it has no mean")
        aggregate = {
            "nullRate": checked.dialect.count_if(f"{column} IS NULL"),
            "cardinality": f"count(DISTINCT {column})",
            "mean": f"avg({column})",
        }[metric]

        def read(found: Any, rows: int) -> Reading:
            known = self.memory.baseline.get(check.id)
            if not rows or found is None:
                return Reading(None if known is None else False, f"{name} has no values")
            value = 100 * found / rows if metric == "nullRate" else float(found)
            if known is None:
                self.memory.baseline[check.id] = value
                return Reading(None, f"there was no baseline; its {metric} is {value:g}")
            # A rate moves by percentage points, the others by a share of the baseline.
            shift = abs(value - known) if metric == "nullRate" else _percent_off(value, known)
            message = f"its {metric} is {value:g}, and the baseline's {known:g}: {shift:.3g}% off"
            return _judged(check, round(shift, 9), message)

        return Measure((aggregate, ROWS), read)


def spoken(period: timedelta) -> str:
    seconds = period.total_seconds()
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:.0f} s"


def _judged(check: Check, value: Any, message: str, bad_rows: str = "") -> Reading:
    passed = accepts(check.threshold, value)
    unit = "%" if check.percent else ""
    expected = "" if passed else f" ({check.threshold}{unit})"
    number = as_number(value)
    return Reading(passed, message + expected, None if number is None else float(number), bad_rows)


def _share(check: Check, bad: int, rows: int, what: str, condition: str) -> Reading:
    percent = Decimal(100 * bad) / rows if rows else Decimal(0)
    message = f"{what}: {bad:,} of {counted(rows, 'row')}"
    if check.percent:
        return _judged(check, percent, f"{message}, {float(percent):.3g}%", condition)
    return _judged(check, bad, message, condition)


def _against_median(
    check: Check, rows: int, earlier: list[int], subject: str, bad_rows: str
) -> Reading:
    if not earlier:
        return Reading(None, f"{subject}, and there is no earlier day to compare with")
    usual = median(earlier)
    off = _percent_off(rows, usual)
    message = f"{subject}, {off:.3g}% off the trailing median of {usual:,.0f}"
    return _judged(check, round(off, 9), message, bad_rows)


def _percent_off(value: float, usual: float) -> float:
    return 100 * abs(value - usual) / abs(usual) if usual else float("inf") if value else 0


def _day_counts(checked: CheckedTable, name: str, last: date, days: int) -> dict[date, int]:
    rows = checked.database.query(
        f"SELECT {checked.day(name)}, count(*) FROM {checked.sql}"
        f" WHERE {_within(checked, name, last - _DAY * days, last)} GROUP BY 1"
    )
    return dict(rows)


def _within(checked: CheckedTable, name: str, first: date, last: date) -> str:
    start, end = _naive(first), _naive(last + _DAY)
    return f"{checked.compared(name, '>=', start)} AND {checked.compared(name, '<', end)}"


def _naive(value: date) -> datetime:
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)
    return datetime.combine(value, time())
