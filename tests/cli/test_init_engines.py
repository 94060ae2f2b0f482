"""`init` tells each folder's engine."""

from dpone_impact_dagster.gate import Gate
from dpone_impact_dagster.project.init import write_project
from dpone_impact_dagster.project.project import Project
from tests.shop import cli, write

FOLDERS = {
    "app/migrations/1_users.sql": "CREATE TABLE users (id int, profile JSONB)",
    "events/migrations/1_clicks.sql": "CREATE TABLE clicks (id int) ENGINE = MergeTree",
    "plain/migrations/1_notes.sql": "CREATE TABLE notes (id int) -- ENGINE = InnoDB",
}


def engines(root):
    gate = Gate(Project.at(root))
    return {name: gate.proposal(name).migration.engine for name in gate.project.migrations()}


def test_each_folder_gets_the_engine_of_its_sql_and_a_person_is_asked_about_the_rest(tmp_path):
    for name, sql in FOLDERS.items():
        write(tmp_path / name, sql)
    write_project(tmp_path, ask={"plain/migrations": "DuckDB"}.__getitem__)
    assert engines(tmp_path) == {
        "1_users": "postgres",
        "1_clicks": "clickhouse",
        "1_notes": "duckdb",
    }


def test_with_no_terminal_the_folder_is_named_and_not_guessed(tmp_path):
    for name, sql in FOLDERS.items():
        write(tmp_path / name, sql)
    assert "which engine plain/migrations is for" in cli("init", cwd=tmp_path).text
    assert "nothing says which engine" in cli("plan", "1_notes", cwd=tmp_path).text


def test_only_plain_sql_takes_the_engine_of_the_dbt_project(tmp_path):
    write(tmp_path / "dbt_project.yml", {"name": "shop", "profile": "shop"})
    write(tmp_path / "profiles.yml", {"shop": {"outputs": {"dev": {"type": "snowflake"}}}})
    write(tmp_path / "prisma/migrations/migration_lock.toml", 'provider = "mysql"')
    write(tmp_path / "prisma/migrations/1_a/migration.sql", "SELECT 1")
    write(tmp_path / "migrations/2_b.sql", "SELECT 2")
    write_project(tmp_path)
    assert engines(tmp_path) == {"1_a": "mysql", "2_b": "snowflake"}


def test_no_second_project_takes_migrations_out_of_their_gate(tmp_path):
    write(tmp_path / "app/db/migrations/1_a.sql", "DROP TABLE a")
    write_project(tmp_path / "app", "duckdb")
    for folder in ("app/db", "app/db/migrations"):
        refused = cli("init", cwd=tmp_path / folder)
        assert (refused.code, "belongs to the project in" in refused.text) == (1, True)
    write_project(tmp_path, "duckdb")
    assert Project.at(tmp_path).migrations() == {}
