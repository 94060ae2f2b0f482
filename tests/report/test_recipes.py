"""`review` on a branch of a small project, as the recipes in docs/ci.md call it."""

import json
import re
import shlex
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.dbt.projects import MODELS, manifest, save
from tests.shop import cli, consumer, write

MANUAL = (Path(__file__).parents[2] / "docs" / "ci.md").read_text(encoding="utf-8")
DROP = "ALTER TABLE raw.orders DROP COLUMN discount;"
NO_STATUS = MODELS | {"stg": MODELS["stg"].replace(", status", "")}
MARGIN = consumer("margin", "finance", "discount", dataset="raw.orders")


def git(root, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


@pytest.fixture
def branch(tmp_path):
    root = tmp_path / "repository"
    sources = {"manual": {"consumers": [MARGIN]}, "dbt_manifest": "target/manifest.json"}
    project = {"migrations": ["migrations"], "targets": {"warehouse": {"type": "duckdb"}}}
    write(root / "impact.yaml", project | {"schema_impact": {"sources": sources}})
    write(root / "migrations/0001_merged.sql", "ALTER TABLE raw.archive ADD COLUMN channel text;")
    git(root, "init")
    git(root, "add", ".")
    git(root, "commit", "--no-gpg-sign", "-m", "Start")
    git(root, "update-ref", "refs/remotes/origin/main", "HEAD")
    save(tmp_path / "base/target", manifest(MODELS))
    save(root / "target", manifest(MODELS))
    return root


class Forge(BaseHTTPRequestHandler):
    """The comments of GitHub and the notes of GitLab, in one stand-in."""

    def do_GET(self):
        if self.path == "/user":
            return (
                self.answer(200, {"id": 7}) if self.headers["PRIVATE-TOKEN"] else self.answer(403)
            )
        start = 100 * (int(self.path.rpartition("=")[2]) - 1)
        return self.answer(200, self.server.comments[start : start + 100])

    def do_POST(self):
        if self.server.is_read_only:
            return self.answer(403)
        ours = {"id": len(self.server.comments), "user": {"type": "Bot"}, "author": {"id": 7}}
        self.server.comments.append(ours | self.body())
        return self.answer(201)

    def do_PATCH(self):
        self.server.comments[int(self.path.rpartition("/")[2])] |= self.body()
        self.answer(200)

    do_PUT = do_PATCH

    def body(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def answer(self, status, document=()):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(params=["GitHub", "GitLab"])
def forge(request, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Forge)
    server.comments, server.is_read_only = [], False
    url = f"http://127.0.0.1:{server.server_port}"
    variables = {
        "GitHub": {"GITHUB_REF": "refs/pull/4/merge", "GITHUB_BASE_REF": "main"},
        "GitLab": {"CI_MERGE_REQUEST_IID": "4", "CI_MERGE_REQUEST_DIFF_BASE_SHA": "origin/main"},
    }
    for name in (*variables["GitHub"], *variables["GitLab"]):
        monkeypatch.delenv(name, raising=False)
    both = {"GITHUB_API_URL": url, "CI_API_V4_URL": url, "no_proxy": "127.0.0.1"}
    both |= {"GITHUB_TOKEN": "t", "REVIEW_TOKEN": "t", "GITHUB_REPOSITORY": "shop/data"}
    for name, value in (both | variables[request.param]).items():
        monkeypatch.setenv(name, value)
    recipe = MANUAL.partition(f"## {request.param}")[2].replace("/tmp/base", "../base")
    server.call = shlex.split(re.search(r"dpone-impact (review .*(\n +--.*)?)", recipe)[1])
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_one_comment_has_all_that_the_branch_changes_and_is_updated_in_place(branch, forge):
    assert (cli(*forge.call, cwd=branch).code, forge.comments) == (0, [])
    for name in ("0002_drop.sql", "0002.down.sql"):
        write(branch / "migrations" / name, DROP)
    save(branch / "target", manifest(NO_STATUS, "ci"))
    assert cli(*forge.call, cwd=branch).code == 0
    (first,) = forge.comments
    for said in ("2 changes on this branch", "margin", "Removes column status from stg"):
        assert said in first["body"]
    pages = {page.name for page in (branch / "review").iterdir()}
    assert pages == {"0002_drop.html", "dbt.models.html"}

    # Somebody has pasted it, and it is no longer on the first page.
    quotes = [{"id": n, "body": first["body"], "user": {"type": "User"}} for n in range(100)]
    forge.comments[:] = [*map(dict, quotes), first | {"id": 100}]
    (branch / "migrations/0002_drop.sql").unlink()
    save(branch / "target", manifest(MODELS, "ci"))
    assert cli(*forge.call, cwd=branch).code == 0
    assert forge.comments[:100] == quotes
    assert ["changes no migration" in comment["body"] for comment in forge.comments[100:]] == [True]


def test_with_no_manifest_the_comment_says_so_and_a_fork_gets_none(branch, forge):
    write(branch / "migrations/0002_drop.sql", "ALTER TABLE raw.orders DROP COLUMN status;")
    (branch / "target/manifest.json").unlink()
    forge.is_read_only = True
    assert "No comment was written" in cli(*forge.call, cwd=branch).err
    forge.is_read_only = False
    assert cli(*forge.call, cwd=branch).code == 1
    comment = forge.comments[0]["body"]
    assert "dbt.models could not be reviewed" in comment.splitlines()[1]
    assert "evidence is missing from sources.dbt_manifest" in comment
    assert "no known consumer" not in comment


def test_with_gate_the_job_fails_until_the_change_is_approved(branch):
    write(branch / "migrations/0002_drop.sql", DROP)
    git(branch, "add", "migrations")
    git(branch, "commit", "--no-gpg-sign", "-m", "Drop")
    call = ("review", "--base", "origin/main", "--gate", "--format", "json")
    assert cli(*call, cwd=branch).code == 2
    assert cli("approve", "0002_drop", "--by", "finance", cwd=branch).code == 0
    result = cli(*call, cwd=branch)
    assert (result.code, [one["status"] for one in result.json["changes"]]) == (0, ["allowed"])


def test_a_rename_and_its_fix_need_one_approval(branch):
    write(branch / "migrations/0002_cents.sql", "ALTER TABLE raw.orders RENAME amount TO cents;")
    mended = MODELS | {"stg": MODELS["stg"].replace("amount", "cents as amount")}
    save(branch / "target", manifest(mended, "ci"))
    call = ("review", "--base", "origin/main", "--dbt-base", "../base/target", "--gate")
    assert cli(*call, cwd=branch).code == 2
    assert cli("approve", "0002_cents", "--by", "finance", cwd=branch).code == 0
    assert cli(*call, cwd=branch).code == 0


def test_a_merged_results_pipeline_leaves_out_what_others_have_merged(branch, monkeypatch):
    write(branch / "migrations/0002_theirs.sql", DROP)
    git(branch, "add", "migrations")
    git(branch, "commit", "--no-gpg-sign", "-m", "Drop")
    monkeypatch.delenv("GITHUB_BASE_REF", raising=False)
    monkeypatch.setenv("CI_MERGE_REQUEST_DIFF_BASE_SHA", "origin/main")
    for merged_into, reviewed in (("", 1), ("HEAD", 0)):
        monkeypatch.setenv("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", merged_into)
        assert len(cli("review", "--format", "json", cwd=branch).json["changes"]) == reviewed


def test_a_base_that_was_not_fetched_is_an_error_and_not_an_empty_review(branch):
    result = cli("review", "--base", "origin/other", cwd=branch)
    assert (result.code, "fetch-depth: 0" in result.err) == (1, True)
