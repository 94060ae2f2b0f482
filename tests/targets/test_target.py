"""What every engine promises."""

import subprocess
import sys
import threading

import pytest

from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets import SqlError

AWKWARD = 'it\'s a "na`me"; -- \\ %s {x} é'


def create(target, table, columns):
    kind, engine = ("SCHEMA", "") if target.transactional else ("DATABASE", " ENGINE = Memory")
    target.execute(f"CREATE {kind} IF NOT EXISTS {target.dialect.quote(table.schema)}")
    target.execute(f"CREATE TABLE {target.dialect.quote_table(table)} ({columns}){engine}")


def test_awkward_names_and_values_stay_text(any_db):
    table = TableName(AWKWARD, AWKWARD)
    with any_db.open() as target:
        dialect = target.dialect
        create(target, table, f"{dialect.quote(AWKWARD)} VARCHAR")
        name = dialect.quote_table(table)
        target.execute(f"INSERT INTO {name} VALUES ({dialect.literal(AWKWARD)})")
        assert target.query(f"SELECT * FROM {name}") == [(AWKWARD,)]
        assert list(target.stream(f"SELECT * FROM {name}")) == [(AWKWARD,)]
        assert [column.name for column in target.shape(table).columns] == [AWKWARD]
        assert target.observe(table) is not None
        assert [read.columns for read in target.snapshot().tables] == [(AWKWARD,)]


def test_a_missing_table_has_no_shape_and_no_state(any_db):
    with any_db.open() as target:
        assert target.shape(TableName("nothing", "nowhere")) is None
        assert target.observe(TableName("nothing")) is None


def test_an_unqualified_name_follows_the_session_until_it_is_reset(any_db):
    use = "SET search_path TO shop" if any_db.engine == "postgres" else "USE shop"
    with any_db.open() as target:
        create(target, TableName("orders", "shop"), "id INTEGER")
        target.execute(use)
        assert target.locate(TableName("orders")).schema == "shop"
        assert target.shape(TableName("orders")) is not None
        target.reset_session()
        assert target.shape(TableName("orders")) is None


def test_an_engine_error_is_a_sentence(any_db):
    with any_db.open() as target, pytest.raises(SqlError, match="nothing") as caught:
        target.execute("DROP TABLE nothing")
    assert not caught.value.transient


def test_a_read_only_target_refuses_writes(any_db):
    with any_db.open(read_only=True) as target, pytest.raises(SqlError, match=r"read.only"):
        create(target, TableName("orders", "shop"), "id INTEGER")


def test_the_row_hash_sees_values_beside_a_null(any_db):
    with any_db.open() as target:
        rows = (["1", "NULL"], ["2", "NULL"], ["NULL", "1"], ["1", "'NULL'"])
        hashes = [target.query(f"SELECT {target.row_hash(row)}")[0][0] for row in rows]
    assert None not in hashes
    assert len(set(hashes)) == len(rows)


def test_the_sum_of_row_hashes_is_exact(any_db):
    with any_db.open() as target:
        rows = " UNION ALL ".join(f"SELECT {number} AS n" for number in range(9))
        each = target.query(f"SELECT {target.row_hash(['n'])} FROM ({rows}) AS numbers")
        [(total,)] = target.query(f"SELECT sum({target.row_hash(['n'])}) FROM ({rows}) AS numbers")
    assert int(total) == sum(int(one) for (one,) in each)


def test_a_statement_stops_at_its_timeout(any_db):
    endless = {
        "duckdb": "SELECT sum(hash(range)) FROM range(100000000000)",
        "clickhouse": "SELECT sum(sipHash64(number)) FROM numbers(100000000000)",
        "postgres": "SELECT pg_sleep(100)",
    }
    with any_db.but(statement_timeout="500ms").open() as target:
        with pytest.raises(SqlError, match=r"(?i)timeout"):
            target.execute(endless[any_db.engine])
        assert target.query("SELECT 1") == [(1,)]


def test_the_lock_keeps_a_second_applier_out_until_it_is_freed(any_db):
    database = any_db.but(lock_timeout="50ms")
    with database.open() as first, database.open() as second:
        with first.lock("first"), pytest.raises(Refusal) as caught, second.lock("second"):
            pass
        assert (caught.value.code, caught.value.transient) == ("lock_held", True)
        with second.lock("second"):
            second.check_lock()
        assert first.unlock().startswith("Nothing to unlock")


HOLD = """
import sys, pathlib
from dpone_impact_dagster.targets import open_target, read_connection
with open_target(read_connection(pathlib.Path(sys.argv[1]))):
    print("open", flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("engine", ["duckdb", "clickhouse"])
def test_a_held_file_is_explained_then_waited_for(engine, request):
    database = request.getfixturevalue(f"{engine}_db")
    database.rows("SELECT 1")  # Closed again, or the other process could not open it.
    command = [sys.executable, "-c", HOLD, database.file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"open\n"
        with pytest.raises(Refusal, match="held by another process") as caught:
            database.but(lock_timeout=0).rows("SELECT 1")
        assert caught.value.transient
        threading.Timer(0.2, holder.stdin.close).start()
        assert database.but(lock_timeout="1m").rows("SELECT 1") == [(1,)]


@pytest.mark.parametrize("engine", ["duckdb", "clickhouse"])
def test_a_mistyped_path_is_not_created(engine, request, tmp_path):
    database = request.getfixturevalue(f"{engine}_db").but(path="typo")
    with pytest.raises(InputError, match=f"no {engine} database here"):
        database.rows("SELECT 1")
    assert not (tmp_path / "typo").exists()
