"""Which of a project's migrations and contracts a git branch changes."""

import os
import subprocess
from pathlib import Path

from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.project.project import MigrationFile, Project

_FETCH_ALL = "fetch the whole history: `fetch-depth: 0` on GitHub, `GIT_DEPTH: 0` on GitLab."


def changed_on_branch(project: Project, base: str | None) -> list[MigrationFile]:
    """In the project's order, with what is not committed yet. `base` is what it merges into."""
    files = [file for file in project.migrations().values() if file.kind != "dbt"]
    if not files:
        return []
    base = base or _base_in_ci()
    if not base or base.startswith("-"):
        raise InputError("Name the branch that this one merges into, as in --base origin/main.")
    top = Path(_git(project.root, "rev-parse", "--show-toplevel").removesuffix("\n"))
    try:
        _git(top, "rev-parse", "--verify", f"{base}^{{commit}}")
    except InputError:
        raise InputError(
            f"This clone has no branch {base}. Name one that it has, such as origin/main. In CI, "
            f"{_FETCH_ALL}"
        ) from None
    try:
        fork = _git(top, "merge-base", base, "HEAD").strip()
    except InputError as error:
        raise InputError(
            f"Where this branch left {base} cannot be told. In CI, {_FETCH_ALL} {error}"
        ) from None
    names = _git(top, "diff", "-z", "--name-only", "--no-renames", fork, "--")
    names += _git(top, "ls-files", "-z", "--others", "--exclude-standard")
    changed = {(top / name).resolve() for name in names.split("\0") if name}
    return [f for f in files if changed & {path.resolve() for path in (f.path, *f.namesakes)}]


def is_checked_out(project: Project, commit: str) -> bool:
    """A pull request's job has its head, or the merge of that into the base."""
    header = _git(project.root, "cat-file", "commit", "HEAD").partition("\n\n")[0].splitlines()
    merged = [line.removeprefix("parent ") for line in header if line.startswith("parent ")][1:]
    return commit in (_git(project.root, "rev-parse", "HEAD").strip(), *merged)


def _base_in_ci() -> str | None:
    if branch := os.environ.get("GITHUB_BASE_REF"):
        return f"origin/{branch}"
    # A merged results pipeline of GitLab's has all that the target branch has gained since.
    merged_into = os.environ.get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
    return merged_into or os.environ.get("CI_MERGE_REQUEST_DIFF_BASE_SHA")


def _git(folder: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except OSError as error:
        raise InputError(f"git cannot be run: {error.strerror}") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise InputError(f"git {arguments[0]} failed. {said}".strip())
    return os.fsdecode(done.stdout)
