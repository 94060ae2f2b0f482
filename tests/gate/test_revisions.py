"""Alembic's and Django's migrations, rendered by the real tools."""

import sqlite3
import sys

import pytest
import yaml

from dpone_impact_dagster.changes.formats.revisions import in_order, rendered, revision_in
from dpone_impact_dagster.gate import Gate
from dpone_impact_dagster.project.project import Project
from tests.shop import cli, write

ENV = """\
from alembic import context
from sqlalchemy import create_engine

url = context.config.get_main_option("sqlalchemy.url")
if context.is_offline_mode():
    context.configure(url=url, version_table="history")
    with context.begin_transaction():
        context.run_migrations()
else:
    with create_engine(url).begin() as connection:
        context.configure(connection=connection, version_table="history")
        context.run_migrations()
"""
CREATE = "op.create_table('parcels', sa.Column('id', sa.Integer), sa.Column('label', sa.Text))"


def revision(root, name, after, body="pass"):
    head = "import sqlalchemy as sa\nfrom alembic import op\n"
    text = (
        f"{head}revision: str = {name!r}\ndown_revision = {after!r}\ndef upgrade():\n    {body}\n"
    )
    return write(root / f"db/versions/{name}_step.py", text)


def application(root, url="postgresql://"):
    write(root / "alembic.ini", f"[alembic]\nscript_location = db\nsqlalchemy.url = {url}\n")
    write(root / "db/env.py", ENV)
    revision(root, "f0", None, CREATE)
    revision(root, "a1", "f0", "op.drop_column('parcels', 'label')")
    return cli("init", "--format", "json", cwd=root).json


def proposal(root, name):
    return Gate(Project.at(root)).proposal(name)


def test_init_finds_alembic_and_a_revision_is_its_own_sql_alone(tmp_path):
    assert application(tmp_path)["migrations"] == ["f0", "a1"]
    drop = proposal(tmp_path, "a1_step")
    assert [s.sql for s in drop.migration.statements] == ["ALTER TABLE parcels DROP COLUMN label"]
    assert (drop.migration.engine, drop.target.apply) == ("postgres", "external")


@pytest.mark.parametrize(
    "places",
    [
        "version_locations = %(here)s/db/versions, more",
        "path_separator = os\nversion_locations = %(here)s/db/versions:old ones",
        "version_path_separator = newline\nversion_locations =\n  db/versions\n  old ones",
    ],
)
def test_init_reads_alembics_settings_as_alembic_does(tmp_path, places):
    write(tmp_path / "alembic.ini", f"[alembic]\n{places}\nSQLAlchemy.URL: mysql+pymysql://")
    revision(tmp_path, "f0", None)
    folder = tmp_path / ("old ones" if "old ones" in places else "more")
    folder.mkdir()
    revision(tmp_path, "a1", "f0").rename(folder / "a1.py")
    assert cli("init", "--format", "json", cwd=tmp_path).json["migrations"] == ["f0", "a1"]
    assert [target.type for target in Project.at(tmp_path).targets.values()] == ["mysql"]


def test_a_revision_is_rendered_again_only_when_its_code_changes(tmp_path):
    application(tmp_path)
    first = proposal(tmp_path, "a1").migration
    assert proposal(tmp_path, "a1").migration is first
    write(
        tmp_path / "db/env.py",
        ENV.replace("context.run_m", "context.execute('SELECT 1'); context.run_m"),
    )
    assert proposal(tmp_path, "a1").pack_id != first.pack_id


def test_a_merge_leaves_out_the_other_branch(tmp_path):
    application(tmp_path)
    revision(tmp_path, "b1", "f0", "op.drop_table('parcels')")
    revision(tmp_path, "00", ("a1", "b1"))
    assert list(Project.at(tmp_path).migrations()) == ["f0", "a1", "b1", "00"]
    merge = proposal(tmp_path, "00")
    assert (merge.changes, merge.migration.is_empty) == ((), False)


def test_a_revision_that_needs_the_database_is_unknown(tmp_path):
    application(tmp_path)
    revision(tmp_path, "c2", "a1", "sa.inspect(op.get_bind()).get_table_names()")
    found = proposal(tmp_path, "c2")
    assert [change.kind for change in found.changes] == ["unknown_statement"]
    assert "raised NoInspectionAvailable" in found.migration.warnings[0].message


def test_only_alembics_own_table_is_bookkeeping_and_asking_for_offline_mode_is_unknown(tmp_path):
    path = revision(tmp_path, "b", "a", "context.is_offline_mode() or op.drop_table('parcels')")
    own = "DELETE FROM pages WHERE pages.version_num = '1'"
    moved = "UPDATE history SET version_num='b' WHERE history.version_num = 'a'"
    output = f"BEGIN;\n-- Running upgrade a -> b\n{own};\n{moved};\nCOMMIT;"
    migration = rendered(revision_in(path, "alembic"), "postgres", output)
    assert [statement.sql[:11] for statement in migration.statements] == [own[:11], "PYTHON CODE"]


def test_alembic_applies_it_and_never_past_an_earlier_one(tmp_path):
    application(tmp_path, "sqlite:///app.db")
    settings = yaml.safe_load((tmp_path / "impact.yaml").read_text())
    command = [sys.executable, "-m", "alembic", "upgrade", "{name}"]
    settings["targets"]["warehouse"] |= {"apply": "external", "command": command}
    write(tmp_path / "impact.yaml", settings | {"schema_impact": {"mode": "gate"}})
    revision(tmp_path, "a1", "f0", "op.create_table('vans', sa.Column('id', sa.Integer))")
    cli("abandon", "f0", "--by", "ana", "--reason", "unwanted", cwd=tmp_path)
    assert "its tool would apply first" in cli("apply", "a1", "--execute", cwd=tmp_path).text
    assert not (tmp_path / "app.db").exists()
    revision(tmp_path, "f0", None, CREATE.replace("label", "code"))
    assert cli("apply", "f0", "--execute", cwd=tmp_path).code == 0
    assert sqlite3.connect(tmp_path / "app.db").execute("SELECT * FROM history").fetchall() == [
        ("f0",)
    ]


def test_a_baseline_renders_nothing(tmp_path):
    application(tmp_path)
    write(tmp_path / "db/env.py", "open('rendered', 'w')")
    cli("mark-applied", "--through", "a1", cwd=tmp_path)
    rows = cli("status", "--format", "json", cwd=tmp_path).json["migrations"]
    assert [row["state"] for row in rows] == ["marked_applied"] * 2
    assert not (tmp_path / "rendered").exists()


@pytest.mark.parametrize(
    ("folder", "said"),
    [
        ({"tool": "alembic", "command": ["alembic", "upgrade", "{range}"]}, "would apply"),
        ({"tool": "alembic", "command": ["sh", "-c", "alembic upgrade {range}"]}, "would apply"),
        ({"tool": "django", "command": ["manage.py", "migrate", "{name}"]}, "would apply"),
        ({"tool": "alembic", "command": ["alembic", "upgrade", "head", "--sql"]}, "{range}"),
    ],
)
def test_a_command_that_would_not_print_one_revision_is_refused(shop, folder, said):
    shop.configure(migrations=[{"path": "migrations", **folder}])
    assert said in shop.cli("status").text


def django_migration(root, app, name, operations, **more):
    lines = "".join(f"    {key} = {value!r}\n" for key, value in more.items())
    head = "from django.db import migrations as m, models\nclass Migration(m.Migration):\n"
    write(root / app / "migrations/__init__.py", "")
    return write(
        root / app / f"migrations/{name}.py", f"{head}{lines}    operations = [{operations}]"
    )


def test_djangos_sqlmigrate_renders_a_migration_and_python_in_it_is_unknown(tmp_path, postgres_db):
    login = {key.upper(): postgres_db.settings[key] for key in ("host", "port", "user", "password")}
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": postgres_db.settings["database"]}
    write(
        tmp_path / "manage.py",
        "from django.conf import settings\nfrom django.core import management\n"
        f"databases = {{'default': {database | login}}}\n"
        "settings.configure(INSTALLED_APPS=['post'], DATABASES=databases)\n"
        "management.execute_from_command_line()",
    )
    fields = "[('id', models.IntegerField(primary_key=True)), ('label', models.TextField())]"
    django_migration(tmp_path, "post", "0001_initial", f"m.CreateModel('Parcel', {fields})")
    operations = "m.RunPython(print), m.RemoveField('parcel', 'label')"
    django_migration(
        tmp_path, "post", "0002_x", operations, dependencies=[("post", "0001_initial")]
    )
    command = [sys.executable, "manage.py", "sqlmigrate", "{app}", "{name}"]
    folder = {"path": "post/migrations", "tool": "django", "command": command}
    write(
        tmp_path / "impact.yaml", {"migrations": [folder], "targets": {"app": {"type": "postgres"}}}
    )
    changes = proposal(tmp_path, "post.0002_x").changes
    assert {(c.kind, c.column) for c in changes} == {
        ("drop_column", "label"),
        ("unknown_statement", None),
    }


def test_djangos_order_crosses_apps_and_leaves_out_a_squash(tmp_path):
    paths = [
        django_migration(tmp_path, "a", "0001_a", "", dependencies=[("b", "0001_squashed")]),
        django_migration(tmp_path, "b", "0001_squashed", "", replaces=[("b", "0001_b")]),
        django_migration(tmp_path, "b", "0001_b", ""),
    ]
    found = in_order([revision_in(path, "django") for path in paths])
    assert [one.name for one in found] == ["b.0001_b", "a.0001_a"]
