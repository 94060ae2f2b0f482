"""The files that people write, in the forms that people save them."""

import subprocess
import sys

import pytest

from tests.shop import DROP_NOTE, cli, write

FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
}
FILES = ["impact.yaml", "approvals/drop.yaml", "migrations/drop.sql"]


@pytest.fixture(autouse=True)
def approved_by_file(shop):
    shop.add_consumer("Übersicht 売上", "équipe", "note")
    shop.migration("drop", f"-- größer\n{DROP_NOTE}\n")
    shop.approve("drop", "--output", "approvals/drop.yaml", by="Zoë")
    shop.configure(evidence="elsewhere")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", FILES)
def test_an_encoding_changes_nothing(shop, name, form):
    path = shop.root / name
    path.write_bytes(FORMS[form](path.read_text("utf-8")))
    assert shop.json("gate", "drop")["approvals"][0]["approved_by"] == "Zoë"


def test_dates_may_be_quoted_or_bare(shop):
    path = shop.root / "approvals/drop.yaml"
    text = path.read_text("utf-8")
    assert "approved_at: '" in text
    write(path, text.replace("'", ""))
    assert shop.json("gate", "drop")["status"] == "allowed"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("evidence: twice", "evidence"),
        ("migratons: [x]", "migrations"),
        (
            "a: &a [1, 1]\n"
            + "".join(
                f"{'a' * n}: &{'a' * n} [*{'a' * (n - 1)}, *{'a' * (n - 1)}]\n"
                for n in range(2, 40)
            ),
            "expands to",
        ),
        ("x: " + "[" * 5000, "nest"),
    ],
    ids=["duplicate", "misspelt", "aliases", "nesting"],
)
def test_a_bad_project_file_is_refused_with_its_cause(shop, line, said):
    path = shop.root / "impact.yaml"
    write(path, f"{path.read_text('utf-8')}{line}\n")
    result = shop.cli("gate", "drop")
    assert result.code == 1
    assert said in result.err.partition("impact.yaml")[2]


def test_a_password_reaches_no_output_and_no_record(shop, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2-secret")
    login = {"host": str(shop.root), "database": "d", "user": "u", "password": "${PASSWORD}"}
    shop.settings["targets"] = {"warehouse": {"type": "postgres", "connection": login}}
    shop.configure()
    result = shop.cli("apply", "drop", "--execute", "--format", "json")
    assert result.code == 1
    stored = "".join(path.read_text() for path in (shop.root / "elsewhere").rglob("*.json"))
    assert "hunter2" not in result.text + stored


def test_plan_imports_neither_dagster_nor_a_driver(shop):
    command = [sys.executable, "-X", "importtime", "-m", "dpone_impact_dagster.cli", "plan", "drop"]
    done = subprocess.run(command, cwd=shop.root, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"dagster", "duckdb", "chdb", "psycopg", "jinja2", "apprise"}


@pytest.mark.parametrize("typo", ["clickhuose", "clickhouse.", "postgress", "ｄｕｃｋｄｂ"])  # noqa: RUF001
def test_a_mistyped_engine_is_refused_wherever_it_is_written(shop, tmp_path, typo):
    write(tmp_path / "plain.sql", DROP_NOTE)
    write(tmp_path / "marked.sql", f"-- dpone-impact: engine {typo}\n{DROP_NOTE}")
    write(tmp_path / "manifest.yaml", {"sink": {"type": typo}})
    shop.target(type=typo)
    results = [
        cli("plan", "plain.sql", "--engine", typo, cwd=tmp_path),
        cli("plan", "plain.sql", "--manifest", "manifest.yaml", cwd=tmp_path),
        cli("plan", "marked.sql", cwd=tmp_path),
        shop.cli("plan", shop.migration("001", DROP_NOTE)),
    ]
    assert [(result.code, "engine" in result.err) for result in results] == [(1, True)] * 4


def test_an_engine_that_we_know_nothing_of_is_still_planned(tmp_path):
    write(tmp_path / "a.sql", DROP_NOTE)
    plan = cli("plan", "a.sql", "--engine", "Trino", "--format", "json", cwd=tmp_path).json
    assert "data_destructive" in plan["required_approvals"]


@pytest.mark.parametrize("name", ["impact.yaml", "migrations/drop.sql"])
def test_output_never_overwrites_what_a_command_reads(shop, name):
    before = (shop.root / name).read_bytes()
    who = ["--by", "finance", "--reason", "Because."]
    commands = [[c] for c in ("plan", "gate", "status", "apply", "rehearse", "rollback")]
    commands += [[c, *who] for c in ("approve", "reject", "abandon", "mark-applied")]
    for command in [*commands, ["settle", "--ran"]]:
        assert "would overwrite" in shop.cli(*command, "drop", "--output", name).err, command
    assert (shop.root / name).read_bytes() == before


def test_a_placeholder_goes_into_the_sql_as_it_was_written(shop):
    values = "{a: true, b: 1.10, c: 007, d: 2024-01-02, e: no}"
    settings = f"migrations: [migrations]\ntargets: {{w: {{type: duckdb, placeholders: {values}}}}}"
    (shop.root / "impact.yaml").write_text(settings)
    shop.migration("1", "SELECT ${a}, ${b}, ${c}, '${d}', '${e}';")
    [statement] = shop.json("plan", "1")["statements"]
    assert statement["sql"] == "SELECT true, 1.10, 007, '2024-01-02', 'no'"


def test_conform_replaces_only_what_it_wrote(shop):
    mine = shop.migration("mine", "SELECT 1;")
    assert (
        "conform did not write it"
        in shop.cli("conform", "migrations/drop.sql", "--output", mine).err
    )
    assert mine.read_text() == "SELECT 1;"
    for _ in range(2):
        assert shop.cli("conform", "migrations/drop.sql", "--output", "two_steps.sql").code == 0


def test_an_approver_is_told_when_the_file_held_another_ones_approval(shop):
    output = "--output", "approvals/drop.yaml"
    assert "replaces the approval by Zoë" in shop.approve("drop", *output).err
    assert "replaces" not in shop.approve("drop", *output).err


def test_a_misspelt_column_of_a_declared_consumer_is_pointed_out(shop):
    shop.policy(sources={"database": True})
    shop.cli("snapshot")
    assert "no such column" not in shop.cli("plan", "drop").text
    shop.add_consumer("sales", "growth", "noet")
    assert "sales is declared to read noet" in shop.cli("plan", "drop").text
