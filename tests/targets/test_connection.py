"""Target connections as people write them."""

import json
from pathlib import Path

import pytest

from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.orchestration.resources import TargetResource, connection_in
from dpone_impact_dagster.project.connections import connect
from dpone_impact_dagster.project.project import Project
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


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (
            "postgresql+psycopg://ana:p%40ss@db.example.com:6543/shop?sslmode=require",
            {"type": "postgres", "host": "db.example.com", "port": 6543, "sslmode": "require"},
        ),
        ("postgres://ana:p%40ss@/shop?host=/run/postgresql", {"host": "/run/postgresql"}),
        ("https://ana:p%40ss@[::1]:8443/shop", {"host": "::1", "http_port": 8443, "secure": True}),
        ("clickhouse://ana:p@ss@ch:9000/shop", {"type": "clickhouse", "http_port": None}),
    ],
)
def test_a_url_is_a_connection(url, expected):
    connection = read(url=url, lock_timeout="3s")
    assert {key: getattr(connection, key) for key in expected} == expected
    login = (connection.user, connection.password.reveal(), connection.database)
    assert login == ("ana", "p@ss", "shop")
    assert connection.lock_try == 3


@pytest.mark.parametrize(
    "written",
    [
        "postgresql://ana:s3cret/x@127.0.0.1/shop",
        "postgresql://ana:12#s3cret@127.0.0.1/shop",
        "mysql://ana:s3cret@127.0.0.1/shop",
        "https://ana:s3cret@127.0.0.1/shop",
        "host=127.0.0.1 password=s3cret",
        "{password: !s3cret }",
        "{password: *s3cret }",
        "{password:s3cret: x}",
        "{port: 'postgresql://ana:s3cret@127.0.0.1'}",
    ],
)
def test_no_mistake_in_a_connection_prints_its_password(tmp_path, written):
    (tmp_path / "impact.yaml").write_text(
        f"targets:\n  w:\n    type: postgres\n    connection: {written}\n"
    )
    with pytest.raises(InputError) as caught:  # noqa: PT012
        project = Project.around(tmp_path / "impact.yaml", None)
        connect(project, project.targets["w"])
    assert "impact.yaml" in str(caught.value) or "cannot be read" in str(caught.value)
    assert "s3cret" not in str(caught.value)
