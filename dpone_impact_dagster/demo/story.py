"""The demo with no browser: plan, refusal, approval and apply, checked in the databases."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dpone_impact_dagster.demo.writing import DAGSTER_HOME
from dpone_impact_dagster.model.errors import ImpactError, InputError
from dpone_impact_dagster.orchestration.stepping import Stepper, stepping
from dpone_impact_dagster.workflow.connecting import opened
from dpone_impact_dagster.workflow.project import Project
from dpone_impact_dagster.workflow.workbench import Workbench


@dataclass(frozen=True)
class _Chapter:
    migration: str
    target: str
    # A query whose one value tells whether the migration has run, and one that it must not alter.
    done: str
    kept: str


def _has_column(table: str, column: str) -> str:
    place = f"schema_name = 'raw' AND table_name = '{table}' AND column_name = '{column}'"
    return f"SELECT count(*) FROM duckdb_columns() WHERE {place}"


_SAFE = _Chapter(
    "001_add_loyalty_tier",
    "warehouse",
    done=_has_column("customers", "loyalty_tier"),
    kept="SELECT count(*) FROM raw.customers",
)
_RISKY = (
    _Chapter(
        "002_rename_unit_cost",
        "warehouse",
        done=_has_column("order_items", "landed_cost"),
        kept="SELECT sum(COLUMNS('.*_cost')) FROM raw.order_items",
    ),
    _Chapter(
        "003_sort_orders_by_customer",
        "analytics",
        done="SELECT sorting_key = 'customer_id, order_id' FROM system.tables "
        "WHERE database = 'analytics' AND name = 'orders'",
        kept="SELECT sum(cityHash64(*)) FROM analytics.orders",
    ),
)


def tell(shop: Path, say: Callable[[str], None]) -> None:
    project = Project.at(shop)
    if Workbench(project).history.migrations:
        raise InputError(f"The shop in {shop} has been used. Give --headless a new folder.")
    with stepping(shop / "definitions.py", shop / DAGSTER_HOME) as dagster:
        story = _Story(project, dagster, say)
        story.safe_change(_SAFE)
        for chapter in _RISKY:
            story.risky_change(chapter)
    say("\nEach change was held until it was approved, and applied once.")


@dataclass
class _Story:
    project: Project
    dagster: Stepper
    say: Callable[[str], None]

    def safe_change(self, chapter: _Chapter) -> None:
        self.say(f"\n{chapter.migration}")
        before = self._ask(chapter, chapter.kept)
        self._settle()
        self._expect(self._ask(chapter, chapter.done), "it has no risk, so it was applied")
        self._expect(self._ask(chapter, chapter.kept) == before, "the data is as it was")

    def risky_change(self, chapter: _Chapter) -> None:
        name, dagster = chapter.migration, self.dagster
        self.say(f"\n{name}")
        before = self._ask(chapter, chapter.kept)
        verdict = dagster.shown("gate_verdict", name)
        self._expect(verdict["verdict"] == "blocked", f"blocked: {verdict['impact']}")
        for record in verdict["consumers_by_owner"].records:
            self.say("        {Owner:<18} {Effect:<8} {Consumer}".format(**record.data))
        refused = not dagster.run("apply_job", name).is_success
        self._expect(refused, "apply_job, launched by hand, refuses")
        self._expect(not self._ask(chapter, chapter.done), "the table is unchanged")
        approval = dagster.follow(verdict["approve"], approved_by="finance-analytics")
        self._expect(approval.is_success, "finance-analytics approves through the link")
        self._settle()
        self._expect(self._ask(chapter, chapter.done), "the sensor has applied it")
        self._expect(self._ask(chapter, chapter.kept) == before, "the data is as it was")
        dagster.run("apply_job", name)
        again = dagster.shown("applied_migration", name)["status"]
        self._expect(again == "already_applied", "a second apply does nothing")

    def _settle(self) -> None:
        for run in self.dagster.settle():
            if not run.is_success:
                raise ImpactError(f"{run.job_name} failed: {self.dagster.error_of(run)}")

    def _ask(self, chapter: _Chapter, query: str) -> object:
        config = self.project.targets[chapter.target]
        with opened(self.project, chapter.target, config, read_only=True) as target:
            return target.query(query)[0][0]

    def _expect(self, holds: object, claim: str) -> None:
        if not holds:
            raise ImpactError(f"The demo expected this, and it is not so: {claim}")
        self.say(f"  ok  {claim}")
