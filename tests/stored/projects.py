"""Opening a copy of a stored project, with its warehouse."""

import shutil

import duckdb

from tests.shop import cli


def restored(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "project")
    sql(folder, (folder / "warehouse.sql").read_text())
    return folder


def sql(project, text):
    with duckdb.connect(project / "warehouse.duckdb") as database:
        return database.execute(text).fetchall()


def answer(project, *arguments):
    return cli(*arguments, "--format", "json", cwd=project).json
