"""Applying once, in phases, with a record of it."""

import json

import pytest

from dpone_impact_dagster import apply
from dpone_impact_dagster.apply.run import heartbeat
from dpone_impact_dagster.model.errors import ImpactError, InputError, Refusal
from dpone_impact_dagster.model.execution import Stage
from tests import packs
from tests.apply.shop import call, codes, ids, leave, pack, rebuild_sql, run, said, script

ADD = "ALTER TABLE shop.orders ADD COLUMN channel TEXT;"
DOUBLE = "INSERT INTO shop.orders SELECT * FROM shop.orders;"
BROKEN = "ALTER TABLE shop.orders RENAME COLUMN nothing TO other;"


def ledger(database):
    rows = database.rows("SELECT detail FROM dpone_impact.ledger ORDER BY entry")
    return [json.loads(detail) for (detail,) in rows]


def test_a_second_apply_sends_no_sql_and_asks_no_one(shop):
    migration = script(shop, DOUBLE + ADD)
    first = run(shop, migration)
    assert (first.status, first.stage, first.approvers) == ("applied", Stage.APPLIED, ("ana",))
    assert [step.status for step in first.operations] == ["executed"] * 2
    again = call(shop, apply.apply_migration, migration, authorize=None, execute=True)
    assert again.status == "already_applied"
    assert [step.status for step in again.operations] == ["done"] * 2
    assert "already ran here as V1__change" in said(run(shop, script(shop, DOUBLE + ADD, "V2")))
    assert ids(shop) == [1, 1, 2, 2, 3, 3]


def test_the_ledger_keeps_awkward_text_and_a_large_plan(shop):
    awkward = "o'neil\"); DROP TABLE shop.orders; -- \\ %s {x} `é`\n"
    migration = script(shop, ADD, awkward)
    terms = {"approvers": (awkward,), "plan": awkward * 10_000}
    assert run(shop, migration, **terms).status == "applied"
    assert call(shop, apply.progress, migration).authorization == leave(**terms)
    rows = shop.rows("SELECT DISTINCT migration, pack_id, format_version FROM dpone_impact.ledger")
    assert rows == [(awkward, migration.pack_id, 1)]


def test_the_catalog_is_read_once_for_the_gate_and_the_guard(postgres, monkeypatch):
    reads = []
    with postgres.open() as target:
        read = target._read_catalog
        monkeypatch.setattr(target, "_read_catalog", lambda: reads.append(1) or read())

        def authorize(_):
            assert target.snapshot().tables == target.snapshot(query_log=True).tables
            return leave()

        rename = script(postgres, "ALTER TABLE shop.orders RENAME TO sales")
        assert apply.apply_migration(target, rename, authorize, execute=True).status == "applied"
        assert len(reads) == 1
        assert [one.table.name for one in target.snapshot().tables] == ["sales"]


def test_a_dry_run_and_a_refusal_leave_no_ledger_and_no_lock(shop):
    def refuse(progress):
        raise Refusal(f"not while {progress.stage}")

    assert run(shop, ADD, execute=False).status == "dry_run"
    with pytest.raises(Refusal, match="not while pending"):
        call(shop, apply.apply_migration, script(shop, ADD), authorize=refuse, execute=True)
    assert shop.columns("dpone_impact.ledger") is None
    assert run(shop, ADD).status == "applied"


def test_p16_the_first_failure_stops_the_run_and_is_recorded(shop):
    outcome = run(shop, BROKEN + ADD)
    assert (outcome.status, outcome.stage) == ("failed", Stage.PENDING)
    assert [step.status for step in outcome.operations] == ["failed", "pending"]
    assert "channel" not in shop.columns("shop.orders")
    [failure] = (event for event in ledger(shop) if event["event"] == "failed")
    assert "nothing" in failure["error"]


def test_a_failed_step_can_be_corrected_and_the_rest_runs_once(shop):
    failed = run(shop, DOUBLE + "\n-- dpone-impact: phase more\n" + BROKEN)
    assert (failed.status, failed.stage) == ("failed", Stage.PARTIAL)
    assert codes(run(shop, ADD).blockers) == ["migration.edited"]
    assert run(shop, DOUBLE + "\n-- dpone-impact: phase more\n" + ADD).status == "applied"
    assert len(ids(shop)) == 6


def test_a_half_applied_pack_holds_up_only_a_namesake_for_the_same_table(clickhouse):
    run(clickhouse, pack(packs.shadow_pack()), phase="create_shadow")
    assert codes(run(clickhouse, pack(packs.rename_pack())).blockers) == ["migration.edited"]
    clickhouse.run(*packs.setup_sql("shop.refunds"))
    assert run(clickhouse, pack(packs.rename_pack(table="shop.refunds"))).status == "applied"


def test_an_applied_script_that_was_edited_is_refused(shop):
    run(shop, ADD)
    outcome = run(shop, ADD + DOUBLE)
    assert (outcome.status, codes(outcome.blockers)) == ("blocked", ["migration.edited"])
    assert ids(shop) == [1, 2, 3]


def test_an_approval_through_a_phase_stops_there_and_a_later_one_resumes(shop):
    migration = script(shop, rebuild_sql(shop.engine))
    first = run(shop, migration, through_phase="cutover", plan="the first plan")
    assert (first.status, first.phases_done) == ("phase_applied", ("backfill", "check", "cutover"))
    again = run(shop, migration, through_phase="cutover", plan="the first plan")
    assert codes(again.blockers) == ["approval.through_phase:contract"]
    assert ids(shop, "shadow") == [1, 2, 3]
    assert call(shop, apply.progress, migration).authorization.plan == "the first plan"
    assert run(shop, migration, approvers=("bo",)).status == "applied"
    assert (ids(shop), shop.columns("shop.shadow")) == ([1, 2, 3], None)
    assert "channel" in shop.columns("shop.orders")


def test_p17_a_repeated_phase_neither_doubles_nor_swaps_back(clickhouse):
    migration = pack(packs.shadow_pack())
    for phase in migration.phase_names:
        assert run(clickhouse, migration, phase=phase).status in ("phase_applied", "applied")
        assert run(clickhouse, migration, phase=phase).status == "already_applied"
    assert ids(clickhouse) == [1, 2, 3]
    tables = clickhouse.rows("SELECT name, sorting_key FROM system.tables WHERE database = 'shop'")
    assert tables == [("orders", "customer_id, id")]


def test_x04_a_dry_run_never_counts(clickhouse):
    migration = pack(packs.shadow_pack())
    run(clickhouse, migration, phase="create_shadow")
    entries = len(ledger(clickhouse))
    assert run(clickhouse, migration, phase="backfill", execute=False).status == "dry_run"
    outcome = run(clickhouse, migration, phase="cutover")
    assert codes(outcome.blockers) == ["migration.phase_order:cutover"]
    assert (len(ledger(clickhouse)), ids(clickhouse)) == (entries, [1, 2, 3])


@pytest.mark.parametrize("ddl", [(), ("ALTER TABLE shop.orders MODIFY COMMENT 'x'",)])
def test_x05_a_change_without_sql_is_never_called_applied(clickhouse, ddl):
    change = packs.listed("column_missing", "columns.coupon", None, "String")
    migration = pack(packs.flat_pack(*ddl, changes=[change]))
    for outcome in (
        run(clickhouse, migration),
        run(clickhouse, migration),
        apply.preview(migration),
    ):
        assert "pack.no_sql" in codes(outcome.warnings)
        assert not outcome.stage.finished
        assert outcome.status not in ("applied", "already_applied")


def test_p04_a_damaged_pack_is_refused(clickhouse):
    document = packs.rename_pack()
    document["phases"][0]["operations"][0]["sql"] = "ALTER TABLE shop.orders DROP COLUMN amount"
    assert codes(run(clickhouse, pack(document)).blockers) == ["pack.pack_id_mismatch"]
    assert "amount" in clickhouse.columns("shop.orders")


def test_validations_decide_whether_the_next_phase_runs(shop):
    def checked(name, checks):
        sql = f"-- dpone-impact: validate\n{checks}\n-- dpone-impact: phase add\n{ADD}"
        return run(shop, script(shop, sql, name))

    for complaint, checks in {
        "different values": "SELECT count(*) FROM shop.orders; SELECT 4;",
        "3 rows and 1": "SELECT id FROM shop.orders; SELECT 1;",
        "returned 2": "SELECT 1; SELECT 1; SELECT id FROM shop.orders WHERE id > 1;",
    }.items():
        outcome = checked(complaint, checks)
        assert (outcome.status, complaint in said(outcome)) == ("failed", True), checks
    assert "channel" not in shop.columns("shop.orders")
    agreeing = """SELECT count(*) FROM shop.orders; SELECT 3.0;
        SELECT id FROM shop.orders ORDER BY 1; SELECT id FROM shop.orders ORDER BY 1 DESC;"""
    assert checked("agreeing", agreeing).status == "applied"
    assert "channel" in shop.columns("shop.orders")


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
@pytest.mark.parametrize("ending", [BROKEN, "\n-- dpone-impact: validate\nSELECT 1;"])
def test_with_transactions_a_phase_is_all_or_nothing(engine, ending, request):
    database = request.getfixturevalue(engine)
    assert run(database, DOUBLE + ending).stage == Stage.PENDING
    assert ids(database) == [1, 2, 3]


@pytest.mark.parametrize(
    "sql",
    [
        f"BEGIN; {ADD}",
        f"BEGIN; {ADD} ROLLBACK;",
        f"BEGIN; BEGIN; {ADD} COMMIT;",
        "-- dpone-impact: validate\nDELETE FROM shop.orders;",
    ],
)
def test_sql_that_would_escape_the_ledger_is_refused(duckdb, sql):
    assert set(codes(run(duckdb, sql).blockers)) == {"migration.malformed"}


def test_steps_that_need_a_commit_between_them_get_one(duckdb, postgres):
    tighten = "UPDATE shop.orders SET channel = 'web';"
    tighten += "ALTER TABLE shop.orders ALTER channel SET NOT NULL;"
    assert run(duckdb, ADD + tighten + "CHECKPOINT;").status == "applied"
    postgres.run("CREATE TYPE mood AS ENUM ('a')")
    enum = "ALTER TYPE mood ADD VALUE 'b'; CREATE TABLE t AS SELECT 'b'::mood; VACUUM t;"
    assert run(postgres, DOUBLE + enum).status == "applied"
    assert len(ids(postgres)) == 6


def test_a_long_step_reports_while_it_runs(shop, monkeypatch):
    monkeypatch.setattr(heartbeat, "INTERVAL_SECONDS", 0.02)
    slow = {
        "postgres": "SELECT pg_sleep({})",
        "clickhouse": "SELECT sleep({})",
        "duckdb": "SELECT max(hash(range)) FROM range(({} * 1e8)::BIGINT)",
    }
    # On a busy machine, a short step can end before the heartbeat has had its turn.
    for seconds in (0.2, 1, 3):
        reports = []
        sql = slow[shop.engine].format(seconds)
        assert run(shop, sql, on_step=reports.append).status == "applied"
        if reports[-1].activity:
            break
    assert (reports[0].status, reports[0].activity) == ("started", None)
    assert reports[-1].activity.startswith("running for")


def test_a_table_in_use_ends_in_a_passing_failure(postgres):
    with postgres.open() as reader, reader.transaction():
        reader.execute("LOCK TABLE shop.orders IN ACCESS SHARE MODE")
        outcome = run(postgres.but(lock_timeout="50ms", lock_retry_timeout="50ms"), ADD)
    assert (outcome.status, outcome.transient) == ("failed", True)
    assert run(postgres, ADD).status == "applied"


def test_the_wrong_engine_and_an_unknown_phase_are_bad_input(duckdb):
    with pytest.raises(InputError, match="written for clickhouse"):
        run(duckdb, pack(packs.shadow_pack()))
    with pytest.raises(InputError, match="cutover"):
        apply.preview(pack(packs.shadow_pack()), phase="cutovr")


@pytest.mark.parametrize(
    ("damage", "message"), [("format_version = 2", "Upgrade"), ("detail = '{'", "damaged")]
)
def test_a_ledger_that_cannot_be_read_stops_everything(duckdb, damage, message):
    run(duckdb, DOUBLE)
    duckdb.run(f"UPDATE dpone_impact.ledger SET {damage}")
    with pytest.raises(ImpactError, match=message):
        run(duckdb, DOUBLE)
    assert len(ids(duckdb)) == 6


def test_a_script_that_redoes_what_another_undid_does_not_pass_for_applied(postgres):
    add = "ALTER TABLE shop.orders ADD COLUMN x INT"
    run(postgres, script(postgres, add, "V1"))
    run(postgres, script(postgres, "ALTER TABLE shop.orders DROP COLUMN x", "V2"))
    assert run(postgres, script(postgres, add, "V1")).status == "already_applied"
    assert codes(run(postgres, script(postgres, add, "V3")).blockers) == ["migration.repeated"]
    run(postgres, script(postgres, f"-- dpone-impact: phase again\n{add}", "V3"))
    assert "x" in postgres.columns("shop.orders")
    renamed = script(postgres, add, "V001")
    call(postgres, apply.mark_applied, renamed, by="bo", reason="renamed")
    assert run(postgres, renamed).status == "already_applied"
