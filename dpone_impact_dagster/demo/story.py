"""The demo with no browser: plan, refusal, approval and apply, checked in the databases."""

from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

from dpone_impact_dagster.demo.mending import build_mended, fix_and_rehearse
from dpone_impact_dagster.demo.shop_files import DAGSTER_HOME, edit_model
from dpone_impact_dagster.gate import Gate
from dpone_impact_dagster.model.errors import ImpactError, InputError
from dpone_impact_dagster.orchestration.stepper import Stepper, stepping
from dpone_impact_dagster.project.connections import connect
from dpone_impact_dagster.project.project import DBT_MODELS, Project


@dataclass(frozen=True)
class _Chapter:
    migration: str
    target: str
    # A query whose one value tells whether the migration has run, and one that it must not alter.
    done: str
    kept: str
    breaks_dbt: bool = False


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
        breaks_dbt=True,
    ),
    _Chapter(
        "003_sort_orders_by_customer",
        "analytics",
        done="SELECT sorting_key = 'customer_id, order_id' FROM system.tables "
        "WHERE database = 'analytics' AND name = 'orders'",
        kept="SELECT sum(cityHash64(*)) FROM analytics.orders",
    ),
)
_DOLLARS = "payments.v2.odcs"
_SHIPPED = "SELECT list(strftime(shipped_at AT TIME ZONE 'UTC', '%d %b %H:%M') ORDER BY order_id)"
_CONTACTS = "SELECT list((schema_version, phone, phones) ORDER BY customer_id)"


def tell(shop: Path, say: Callable[[str], None]) -> None:
    project = Project.at(shop)
    if Gate(project).history.migrations:
        raise InputError(f"The shop in {shop} has been used. Give --headless a new folder.")
    with stepping(shop / "definitions.py", shop / DAGSTER_HOME) as dagster:
        story = _Story(project, dagster, say)
        dagster.run("drift_job")
        story.safe_change(_SAFE)
        for chapter in _RISKY:
            story.risky_change(chapter)
        story.dbt_change()
        story.conformed_tables()
        story.change_of_meaning()
        story.drift()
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
        self._list_consumers(verdict)
        refused = not dagster.run("apply_job", name).is_success
        self._expect(refused, "apply_job, launched by hand, refuses")
        self._expect(not self._ask(chapter, chapter.done), "the table is unchanged")
        if chapter.breaks_dbt:
            fix_and_rehearse(self.project.root, name, self.say, self._expect)
        approval = dagster.follow(verdict["approve"], approved_by="finance-analytics")
        self._expect(approval.is_success, "finance-analytics approves through the link")
        self._settle()
        self._expect(self._ask(chapter, chapter.done), "the sensor has applied it")
        self._expect(self._ask(chapter, chapter.kept) == before, "the data is as it was")
        dagster.run("apply_job", name)
        again = dagster.shown("applied_migration", name)["status"]
        self._expect(again == "already_applied", "a second apply does nothing")
        if chapter.breaks_dbt:
            build_mended(self.project.root)
            self.say("  ok  dbt still builds")

    def dbt_change(self) -> None:
        self.say(f"\n{DBT_MODELS}: revenue loses its tax, and keeps its name")
        edit_model(self.project.root, "orders", "sum(i.revenue)", "sum(i.revenue) / 1.19")
        self._settle()
        verdict = self.dagster.shown("gate_verdict", DBT_MODELS)
        self._expect(verdict["verdict"] == "blocked", f"blocked: {verdict['impact']}")
        self._list_consumers(verdict)
        with redirect_stdout(StringIO()):  # dbt's own log
            ran = self.dagster.run("build_models")
        built = {key.path[-1] for key in self.dagster.built_by(ran)}
        is_held = "stg_orders" in built and built.isdisjoint({"orders", "customer_value"})
        self._expect(ran.is_success and is_held, "dbt builds all but orders and what lies below it")
        self.dagster.follow(verdict["approve"], approved_by="finance-analytics")
        self._settle()
        held = Gate(Project.at(self.project.root)).dbt.held()
        self._expect(not held, "once it is approved, the new manifest is in force")

    def conformed_tables(self) -> None:
        self.say("\n004_conform_shipments")
        shipped = self._ask(_SAFE, f"{_SHIPPED} FROM conformed.shipments_v2")
        in_utc = ["15 Jan 11:00", "15 Jul 10:00", "02 Sep 08:30"]
        self._expect(shipped == in_utc, "Berlin noon is 11:00 UTC in January and 10:00 in July")
        self.say("\n005_conform_contacts")
        expected = [
            (1, "555-0101", ["555-0101"]),
            (1, "555-0102", ["555-0102"]),
            (2, None, ["555-0103", "555-0104"]),
        ]
        contacts = f"{_CONTACTS} FROM conformed.contacts"
        claim = "old rows keep their phone, and every row has a list of phones"
        self._expect(self._ask(_SAFE, contacts) == expected, claim)
        loaded = self.dagster.run("conform_job").is_success
        self._expect(loaded and self._ask(_SAFE, contacts) == expected, "a load adds no row twice")

    def change_of_meaning(self) -> None:
        dagster = self.dagster
        self.say(f"\n{_DOLLARS}: cents become dollars, with no SQL")
        verdict = dagster.shown("gate_verdict", _DOLLARS)
        self._expect(verdict["verdict"] == "blocked", f"blocked: {verdict['impact']}")
        self._expect(
            any("cash_position" in consumer for consumer in self._list_consumers(verdict)),
            "the dashboard cash_position would have shown a hundredth of the cash",
        )
        dagster.follow(verdict["approve"], approved_by="finance-analytics")
        refused = not dagster.run("apply_job", _DOLLARS).is_success
        self._expect(refused, "an approval alone does not end the 30 days of its window")
        for owner in ("data-platform", "finance-analytics"):
            answer = dagster.follow(verdict["acknowledge"], by=owner)
            self._expect(answer.is_success, f"{owner} acknowledges")
        dagster.follow(verdict["approve"], approved_by="finance-analytics")
        checked = "contract_check_job" in self._settle()
        status = dagster.shown("applied_migration", _DOLLARS).get("status")
        self._expect(status == "applied" and checked, "it is in force, and its checks have run")

    def drift(self) -> None:
        self.say("\nDrift: a loader starts to send quantities as text, with no migration")
        is_quiet = self.dagster.run("drift_job").is_success and not Gate(self.project).open_drift()
        self._expect(is_quiet, "nothing that the migrations did counts as drift")
        with connect(self.project, self.project.targets["warehouse"]) as warehouse:
            warehouse.execute("ALTER TABLE raw.order_items ADD COLUMN quantity__v_text VARCHAR")
        self.dagster.run("drift_job")
        hurt = {one.id for drift in Gate(self.project).open_drift() for one in drift.consumers}
        claim = f"drift_job sees that quantity is going NULL, which hurts {len(hurt)} consumers"
        self._expect(any("stg_order_items" in consumer for consumer in hurt), claim)

    def _list_consumers(self, verdict: dict[str, Any]) -> list[str]:
        rows = [record.data for record in verdict["consumers_by_owner"].records]
        for row in rows:
            self.say("        {Owner:<18} {Effect:<8} {Consumer}".format(**row))
        return [row["Consumer"] for row in rows]

    def _settle(self) -> list[str]:
        runs = self.dagster.settle()
        for run in runs:
            if not run.is_success:
                raise ImpactError(f"{run.job_name} failed: {self.dagster.error_of(run)}")
        return [run.job_name for run in runs]

    def _ask(self, chapter: _Chapter, query: str) -> object:
        config = self.project.targets[chapter.target]
        with connect(self.project, config, read_only=True) as target:
            return target.query(query)[0][0]

    def _expect(self, holds: object, claim: str) -> None:
        if not holds:
            raise ImpactError(f"The demo expected this, and it is not so: {claim}")
        self.say(f"  ok  {claim}")
