"""SQL that reaches a database by another road than `apply`."""

import sys

import pytest

from dpone_impact_dagster.changes import parse_script
from dpone_impact_dagster.conform.script import Script
from dpone_impact_dagster.dialects import dialect_for, split_script
from dpone_impact_dagster.model.errors import InputError, Refusal
from tests.conform.warehouse import ID, Warehouse
from tests.contracts.documents import column
from tests.quality.test_checks import Checked, sql
from tests.shop import ADD_CHANNEL, write

DROP_ORDERS = "DROP TABLE shop.orders;"
COPY_IT = "import shutil, sys; shutil.copy(sys.argv[1], 'handed.sql')"


@pytest.mark.parametrize(
    "text",
    [
        f"{ADD_CHANNEL}\n-- dpone-impact: rollback\n{DROP_ORDERS}",
        f"-- migrate:up\n{ADD_CHANNEL}\n-- migrate:down\n{DROP_ORDERS}",
        f"-- +goose Down\n{DROP_ORDERS}\n-- +goose Up\n{ADD_CHANNEL}",
        f"{ADD_CHANNEL}\n-- dpone-impact: undo {DROP_ORDERS}",
    ],
)
def test_an_external_command_is_handed_no_rollback(shop, text):
    shop.migration("add", text)
    shop.target(apply="external", command=[sys.executable, "-c", COPY_IT, "{path}"])
    assert shop.apply("add")["status"] == "applied"
    handed = split_script((shop.root / "handed.sql").read_text(), dialect_for("duckdb"))
    assert [f"{statement.sql};" for statement in handed] == [ADD_CHANNEL]


def test_a_live_rollback_is_not_left_to_whoever_finds_the_file_by_its_name(shop):
    shop.migration("add", f"{ADD_CHANNEL}\n-- dpone-impact: rollback\n{DROP_ORDERS}")
    shop.target(apply="external")
    assert "migration.external_reads_rollback" in shop.apply("add")["warnings"]
    shop.target(command=[sys.executable, "-c", COPY_IT, "migrations/{name}.sql"])
    assert shop.apply("add")["blockers"] == ["migration.external_reads_rollback"]
    assert not (shop.root / "handed.sql").exists()


def test_a_written_rollback_is_inert_and_has_the_id_of_the_live_form():
    dialect, undo = dialect_for("postgres"), ['DROP TABLE "two\n lines; --"', "DROP TABLE b"]
    script = Script(dialect)
    script.part("phase make", ["CREATE TABLE b ()"])
    live = f"{script}-- dpone-impact: rollback\n{';'.join(undo)}"
    script.rollback(undo)
    assert [s.sql for s in split_script(str(script), dialect)] == ["CREATE TABLE b ()"]
    migration = parse_script(str(script), "m", None)
    assert [statement.sql for statement in migration.rollback] == undo
    assert migration.pack_id == parse_script(live, "m", None).pack_id


def test_a_statement_below_an_undo_line_is_not_taken_for_a_part_of_the_rollback():
    text = "CREATE TABLE a ();\n-- dpone-impact: undo DROP TABLE a;\nCREATE TABLE b ();"
    with pytest.raises(InputError, match=r"line 3: .* must come last"):
        parse_script(text, "m", "postgres")


def test_a_conformed_load_runs_only_what_an_applied_migration_holds(duckdb_db, tmp_path):
    warehouse = Warehouse(tmp_path, duckdb_db)
    warehouse.version(ID, column("amount", "integer"), rows=[(1, 5)])
    warehouse.version(ID, column("amount", "bigint"), rows=[(2, 6)])
    assert warehouse.conformed()["status"] == "applied"
    spec = warehouse.root / "conform.yaml"

    def load():
        return warehouse.gate().contracts.remedies.load(spec)

    warehouse.insert("raw.orders_v2", (3, 7))
    assert load().rows == 1
    warehouse.insert("raw.orders_v2", (4, 8))
    warehouse.versions[1]["expressions"] = {"amount": "amount * 100"}
    write(
        spec,
        {"strategy": "new_dataset", "target": "conformed.orders", "versions": warehouse.versions},
    )
    with pytest.raises(Refusal, match="no applied migration holds") as refusal:
        load()
    assert warehouse.read("amount") == [(5,), (6,), (7,)]

    warehouse.migration("2_in_cents", refusal.value.finding.message.partition("\n")[2])
    assert warehouse.apply("2_in_cents")["status"] == "applied"
    warehouse.insert("raw.orders_v2", (5, 9))
    assert load().rows == 1
    assert warehouse.read("amount")[3:] == [(800,), (900,)]


def test_a_quality_rule_cannot_write_or_let_the_next_one(postgres_db, tmp_path):
    checked = Checked(tmp_path, postgres_db)
    rules = [
        sql("unlock", "SELECT length(set_config('default_transaction_read_only', 'off', false))"),
        sql("purge", "SELECT raw.purge()"),
    ]
    checked.contract(ID, table={"quality": rules}, rows=[(1,)])
    postgres_db.run(
        "CREATE FUNCTION raw.purge() RETURNS int LANGUAGE sql AS 'DELETE FROM raw.orders; SELECT 0'"
    )
    [broken] = [result for result in checked.report().results if result.broken]
    assert "read-only" in broken.message
    assert postgres_db.rows("SELECT id FROM raw.orders") == [(1,)]


def test_a_contracts_check_compares_length_precision_and_scale(postgres_db, tmp_path):
    declared_and_stored = {
        "scale": ("decimal(18,4)", "numeric(18,0)"),
        "digits": ("decimal(18,4)", "numeric(10,4)"),
        "whole": ("decimal(18,4)", "bigint"),
        "short": ("varchar(40)", "varchar(10)"),
        "seconds": ("timestamp(6)", "timestamp(0)"),
        "ok_same": ("decimal(18,4)", "numeric(18,4)"),
        "ok_open": ("decimal", "numeric(9,2)"),
        "ok_text": ("text", "varchar(10)"),
    }
    checked = Checked(tmp_path, postgres_db)
    for name, (declared, stored) in declared_and_stored.items():
        postgres_db.run("DROP TABLE IF EXISTS raw.orders", f"CREATE TABLE raw.orders (v {stored})")
        checked.contract(column("v", declared), create=False)
        assert bool(checked.unpassed()) != name.startswith("ok_"), name
