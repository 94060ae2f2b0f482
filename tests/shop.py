"""A small project on a real database, and the command run in this process."""

import contextlib
import io
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from dpone_impact_dagster.cli.app import run
from dpone_impact_dagster.gate.service import Gate
from dpone_impact_dagster.project.manifests import merged
from dpone_impact_dagster.project.project import Project
from tests.engines import Database, new_duckdb

COLUMNS = ["id", "amount", "status", "note"]
DROP_NOTE = "ALTER TABLE shop.orders DROP COLUMN note;"
DROP_AMOUNT = "ALTER TABLE shop.orders DROP COLUMN amount;"
ADD_CHANNEL = "ALTER TABLE shop.orders ADD COLUMN channel VARCHAR;"


def consumer(name, owner, *columns, dataset="shop.orders"):
    reads = [{"dataset": dataset, "columns": list(columns)}]
    return {"id": name, "type": "dashboard", "owner": owner, "reads": reads}


CONSUMERS = [consumer("margin", "finance", "amount", "note"), consumer("lookup", "support", "note")]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return " ".join((self.out + self.err).split())


def cli(*arguments, cwd):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with contextlib.chdir(cwd), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = run([str(argument) for argument in arguments])
    out.flush()
    assert "This is a bug" not in err.getvalue(), err.getvalue()
    return Result(code, out.buffer.getvalue().decode(), err.getvalue())


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else yaml.safe_dump(content), "utf-8")
    return path


@cache
def _stocked_file():
    """Copying the file is far quicker than making the tables again."""
    with TemporaryDirectory() as folder:
        new_duckdb(Path(folder)).run(
            "CREATE SCHEMA shop",
            "CREATE TABLE shop.orders (id INT, amount BIGINT, status TEXT, note TEXT)",
            "INSERT INTO shop.orders VALUES (1, 5000000000, 'paid', 'a'), (2, 7, 'new', NULL)",
            "CREATE TABLE shop.customers (id INT, email TEXT)",
        )
        return Path(folder, "warehouse.duckdb").read_bytes()


def _stocked_duckdb(root):
    (file := root / "warehouse.duckdb").write_bytes(_stocked_file())
    return Database({"type": "duckdb", "path": str(file)}, root)


class Shop:
    def __init__(self, root: Path, database=None):
        self.root = root
        (root / "migrations").mkdir(parents=True)
        self.db = database or _stocked_duckdb(root)
        self.settings = {
            "migrations": ["migrations"],
            "approvals": "approvals",
            "targets": {"warehouse": {"connection": self.db.settings}},
            "schema_impact": {"sources": {"manual": {"consumers": CONSUMERS}}},
        }
        self.configure()

    def configure(self, **settings):
        self.settings = merged(self.settings, settings)
        write(self.root / "impact.yaml", self.settings)

    def policy(self, **keys):
        self.configure(schema_impact=keys)

    def target(self, **keys):
        self.configure(targets={"warehouse": keys})

    def add_consumer(self, *arguments, **keys):
        self.policy(sources={"manual": {"consumers": [consumer(*arguments, **keys)]}})

    def migration(self, name, sql):
        return write(self.root / "migrations" / f"{name}.sql", sql)

    def gate(self, environment=None, **options):
        return Gate(Project.at(self.root, environment), **options)

    def cli(self, *arguments):
        return cli(*arguments, cwd=self.root)

    def json(self, *arguments):
        return self.cli(*arguments, "--format", "json").json

    def approve(self, name, *arguments, by="finance", environment=()):
        self.cli("plan", name, *environment)
        result = self.cli("approve", name, "--by", by, *arguments, *environment)
        assert result.code == 0, result.text
        return result

    def apply(self, name, *arguments):
        return self.json("apply", name, "--execute", *arguments)

    def columns(self, table="shop.orders"):
        return self.db.columns(table)
