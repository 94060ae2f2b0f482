"""Running a table's checks, in as few scans as they allow."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from dpone_impact_dagster.contracts.checks import Check, declared_checks
from dpone_impact_dagster.contracts.dimensions import Dimension
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.quality.checked_table import CannotRun, CheckedTable
from dpone_impact_dagster.quality.measures import Measure, Measurer, Reading, spoken
from dpone_impact_dagster.quality.memory import Breach, Memory


class Result(Struct, frozen=True):
    """A `broken` check was meant to run and could not. `bad_rows` is an SQL condition."""

    check: Check
    status: Literal["passed", "failed", "not_run"]
    message: str
    observed: float | None = None
    bad_rows: str = ""
    broken: bool = False

    @property
    def is_error(self) -> bool:
        return self.status == "failed" and self.check.is_binding


def run_checks(checked: CheckedTable, memory: Memory, now: datetime) -> list[Result]:
    """In the contract's order. `memory` is brought up to date, for the caller to keep."""
    if memory.major != checked.contract.major:
        memory.major, memory.baseline = checked.contract.major, {}
    checks = declared_checks(checked.contract, checked.table)
    clocks = [c for c in checks if c.dimension == Dimension.CORRECTION and "period" in c.arguments]
    results = {c.id: Result(c, "not_run", c.obstacle) for c in checks if c.obstacle}
    runnable = [check for check in checks if check.id not in results and check not in clocks]
    results |= _measured(checked, memory, now, runnable)
    for check in clocks:
        results.setdefault(check.id, _correction(check, memory, results, now))
    memory.breaches = {
        name: memory.breaches.get(name) or Breach(since=now)
        for name, result in results.items()
        # Only a pass stops a clock.
        if result.status == "failed" or (result.status == "not_run" and name in memory.breaches)
    }
    return [results[check.id] for check in checks]


def _measured(
    checked: CheckedTable, memory: Memory, now: datetime, checks: Sequence[Check]
) -> dict[str, Result]:
    if checked.shape is None:
        absent = f"{checked.name} does not exist"
        return {
            c.id: Result(c, "failed", absent) if c.metric == "columns" else _broken(c, absent)
            for c in checks
        }
    measurer, results = Measurer(checked, memory, now), {}
    measures: list[tuple[Check, Measure]] = []
    for check in checks:
        try:
            measures.append((check, measurer.measure(check)))
        except CannotRun as reason:
            results[check.id] = _broken(check, reason)
    try:
        values = _scan(checked, [sql for _, measure in measures for sql in measure.aggregates])
    except ImpactError as error:
        if error.transient:
            raise
        # One faulty rule has failed the shared scan. Each check now gets its own.
        values = {}
    for check, measure in measures:
        try:
            values |= _scan(checked, [sql for sql in measure.aggregates if sql not in values])
            reading = measure.read(*(values[sql] for sql in measure.aggregates))
            results[check.id] = _result(check, reading)
        except (CannotRun, ImpactError) as reason:
            if isinstance(reason, ImpactError) and reason.transient:
                raise
            results[check.id] = _broken(check, reason)
    return results


def _scan(checked: CheckedTable, aggregates: Sequence[str]) -> dict[str, Any]:
    if not (wanted := list(dict.fromkeys(aggregates))):
        return {}
    columns = ", ".join(f"{sql} AS measure_{i}" for i, sql in enumerate(wanted))
    [row] = checked.database.query(f"SELECT {columns} FROM {checked.sql}")
    return dict(zip(wanted, row, strict=True))


def _correction(check: Check, memory: Memory, results: dict[str, Result], now: datetime) -> Result:
    limit = check.arguments["period"]
    # A late repair is reported once, unless the wait for it has been reported already.
    ages = {
        name: now - breach.since
        for name, breach in memory.breaches.items()
        if name in results and results[name].check.dimension != Dimension.CORRECTION
        if results[name].status != "passed" or check.id not in memory.breaches
    }
    if not ages:
        return Result(check, "passed", "no breach is waiting for repair", 0)
    longest = max(ages.values())
    late = [name for name, age in ages.items() if age > limit]
    message = f"{listed(late or ages)} in breach for {spoken(longest)}; {spoken(limit)} is allowed"
    return Result(check, "failed" if late else "passed", message, round(longest.total_seconds()))


def _result(check: Check, reading: Reading) -> Result:
    if reading.passed is None:
        return Result(check, "not_run", reading.message)
    status: Literal["passed", "failed"] = "passed" if reading.passed else "failed"
    return Result(check, status, reading.message, reading.observed, reading.bad_rows)


def _broken(check: Check, reason: object) -> Result:
    return Result(check, "not_run", str(reason).splitlines()[0][:400], broken=True)
