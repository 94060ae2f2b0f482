"""Target connections as people write them."""

import json
from pathlib import Path

import pytest

from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.orchestration.resources import TargetResource, connection_in
from dpone_impact_dagster.targets import SqlError, connection_from, read_connection


def read(**settings):
    return connection_from(settings, Path("/project"), "target.json")


def test_dpones_spellings_variables_and_durations_are_read(monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_PASSWORD", "s3cret ${NOT_AGAIN}")
    monkeypatch.setenv("SHOP_PORT", "8124")
    written = {"sink_type": "ClickHouse", "username": "ana", "password": "${SHOP_PASSWORD}"}
    written |= {"http_port": "${SHOP_PORT}", "lock_timeout": "2m", "statement_timeout": 0}
    (tmp_path / "target.json").write_text(json.dumps(written))
    connection = read_connection(tmp_path / "target.json")
    assert (connection.type, connection.user, connection.http_port) == ("clickhouse", "ana", 8124)
    assert (connection.lock_timeout, connection.statement_timeout) == (120, 0)
    assert connection.password.reveal() == "s3cret ${NOT_AGAIN}"
    assert "s3cret" not in repr(connection)


def test_a_path_starts_beside_the_file():
    assert read(type="duckdb", path="data/w.duckdb").path == "/project/data/w.duckdb"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"type": "duckdb"}, "'path' is required"),
        ({"type": "duckdb", "path": ":memory:"}, "cannot keep a ledger"),
        ({"type": "postgres", "pasword": "x"}, "password"),
        ({"type": "postgres", "password": "${SHOP_UNSET}"}, "SHOP_UNSET is not set"),
        ({"type": "postgres", "host": "postgres://ana:s3cret@localhost"}, "one host name"),
        ({"type": "postgres", "lock_timeout": "soon"}, "such as 30s"),
        ({"type": "postgres", "port": 70000}, "port"),
        ({"type": "postgres", "user": "a", "username": "b"}, "given twice"),
        ({"type": "clickhouse", "path": "x", "host": "localhost"}, "not both"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(InputError, match=message) as caught:
        read(**settings)
    assert "target.json" in str(caught.value)
    assert "s3cret" not in str(caught.value)


def test_a_wrong_password_is_not_repeated_or_retried(postgres_db):
    with pytest.raises(SqlError, match="authentication failed") as caught:
        postgres_db.but(password="s3cret").rows("SELECT 1")
    assert "s3cret" not in str(caught.value)
    assert not caught.value.transient


@pytest.mark.parametrize("password", ["a${b}", "${", "$${b}", "$$${b}$", "a$b{c}"])
def test_a_resources_password_is_text_whatever_it_holds(password):
    settings = connection_in(TargetResource(password=password))
    assert read(type="postgres", **settings).password.reveal() == password
