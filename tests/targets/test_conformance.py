"""What an engine plugin must do. To try your own, name a connection file to an empty database:

DPONE_IMPACT_CONFORMANCE=connection.yaml pytest tests/targets/test_conformance.py
"""

import os
from pathlib import Path
from uuid import uuid4

import pytest
import yaml

from dpone_impact_dagster.model.errors import ImpactError, Refusal
from dpone_impact_dagster.plugins import SqlError, TableName
from dpone_impact_dagster.targets import open_target, read_connection
from tests.shop import cli, write


@pytest.fixture
def connection_file(tmp_path, monkeypatch):
    if yours := os.environ.get("DPONE_IMPACT_CONFORMANCE"):
        return Path(yours).resolve()
    info = tmp_path / "site/sqlite_engine-1.dist-info"
    write(info / "METADATA", "Name: sqlite_engine\nVersion: 1\n")
    entry = "[dpone_impact.targets]\nsqlite = tests.targets.sqlite_engine:SqliteTarget\n"
    write(info / "entry_points.txt", entry)
    monkeypatch.syspath_prepend(info.parent)
    return write(tmp_path / "connection.yaml", {"type": "sqlite", "path": str(tmp_path / "db")})


@pytest.fixture
def target(connection_file):
    with open_target(read_connection(connection_file)) as opened:
        yield opened


@pytest.fixture
def table(target):
    name = f"conformance_{uuid4().hex[:8]}"
    target.execute(f"CREATE TABLE {name} (id INTEGER, note VARCHAR(80))")
    target.execute(f"INSERT INTO {name} VALUES (1, 'a')")
    yield name
    target.execute(f"DROP TABLE {name}")


@pytest.fixture
def run(tmp_path, connection_file):
    connection = yaml.safe_load(connection_file.read_text())
    settings = {"migrations": ["migrations"], "targets": {"db": {"connection": connection}}}
    write(tmp_path / "impact.yaml", settings)
    return lambda *arguments: cli(*arguments, cwd=tmp_path)


def test_a_table_has_its_columns_and_a_missing_one_has_no_shape(target, table):
    assert [column.name.lower() for column in target.shape(TableName(table)).columns] == [
        "id",
        "note",
    ]
    assert target.shape(TableName(f"no_{table}")) is None


def test_a_value_stays_text(target, table):
    awkward = "it's; -- \\ %s {x} é"
    target.execute(f"UPDATE {table} SET note = {target.dialect.literal(awkward)}")
    assert target.query(f"SELECT note FROM {table}") == [(awkward,)]


def test_an_error_of_the_engine_is_an_sql_error(target):
    with pytest.raises(SqlError):
        target.query("SELECT * FROM conformance_nothing")


def test_a_failed_transaction_leaves_nothing(target, table):
    if not target.transactional:
        pytest.skip("this engine says that it has no transactions")

    def add_a_column_then_fail():
        with target.transaction():
            target.execute(f"ALTER TABLE {table} ADD COLUMN extra INTEGER")
            target.execute("DROP TABLE conformance_nothing")

    with pytest.raises(SqlError):
        add_a_column_then_fail()
    assert len(target.shape(TableName(table)).columns) == 2


def test_the_lock_keeps_a_second_applier_out_until_it_is_freed(target, connection_file):
    with open_target(read_connection(connection_file)) as second:
        with target.lock("first"), pytest.raises(ImpactError), second.lock("second"):
            pass
        with second.lock("second"):
            second.check_lock()


def test_a_migration_waits_for_its_approval_and_runs_once(run, target, table, tmp_path):
    write(tmp_path / f"migrations/{table}.sql", f"UPDATE {table} SET id = id * 10;")
    assert run("apply", table, "--execute").code == 2
    assert target.query(f"SELECT id FROM {table}") == [(1,)]
    run("plan", table)
    assert run("approve", table, "--by", "finance").code == 0
    for _ in range(2):
        result = run("apply", table, "--execute")
        assert result.code == 0, result.text
        assert target.query(f"SELECT id FROM {table}") == [(10,)]


def test_a_row_hash_tells_rows_apart_or_is_refused(target):
    try:
        hashes = [target.row_hash(row) for row in (["1", "NULL"], ["2", "NULL"], ["NULL", "1"])]
    except Refusal as refusal:
        outcome = refusal.code
    else:
        outcome = len(set(target.query(f"SELECT {', '.join(hashes)}")[0]))
    assert outcome in (3, "target.cannot_check:" + target.connection.type)
