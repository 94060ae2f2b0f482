"""The script that docs/review.md gives to CI, run on a branch of a small project."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[2] / "docs" / "review.md").read_text(encoding="utf-8")
PROJECT = """
migrations: [migrations]
targets: {warehouse: {type: duckdb}}
schema_impact:
  sources:
    manual:
      consumers:
        - {id: margin, owner: finance, reads: [{dataset: raw.orders, columns: [discount]}]}
"""
DROP = b"ALTER TABLE raw.orders DROP COLUMN discount;"


@pytest.fixture
def review(tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(
            ["git", *identity, *arguments], cwd=tmp_path, check=True, capture_output=True
        )

    def commit(migrations):
        for name, sql in migrations.items():
            (tmp_path / "migrations" / name).write_bytes(sql)
        git("add", ".")
        git("commit", "--no-gpg-sign", "-m", "Change")

    def review(migrations):
        (tmp_path / "migrations").mkdir()
        (tmp_path / "impact.yaml").write_text(PROJECT)
        git("init")
        commit({"0001_merged.sql": b"ALTER TABLE raw.orders ADD COLUMN channel text;"})
        commit(migrations)
        (script,) = re.findall(r"```bash\n(.*?)```", MANUAL, re.DOTALL)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command = ["bash", "-c", script, "impact-review.sh", "HEAD~"]
        done = subprocess.run(command, cwd=tmp_path, env={**os.environ, "PATH": path}, check=False)
        return done.returncode, {f.name: f.read_text() for f in (tmp_path / "review").iterdir()}

    return review


def test_only_the_branchs_migrations_get_a_comment_and_a_page(review):
    status, files = review({"0002_drop.sql": DROP, "0002.down.sql": DROP, "U2__drop.sql": DROP})
    assert (status, files.keys()) == (0, {"0002_drop.sql.md", "0002_drop.sql.html"})
    assert "| finance | breaks | margin |" in files["0002_drop.sql.md"]
    assert "```mermaid" in files["0002_drop.sql.md"]
    assert 'class="hint">dpone-impact approve ' in files["0002_drop.sql.html"]


def test_a_migration_that_cannot_be_planned_fails_the_job(review):
    status, files = review({"0002_pack.json": b"{"})
    assert (status, files) == (1, {})
