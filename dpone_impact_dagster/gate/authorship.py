"""Who proposed a file and why, from git and from the comment that it begins with."""

import re
import subprocess
from pathlib import Path
from textwrap import shorten

from dpone_impact_dagster.model.documents import read_text
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.report.briefing import Authorship

_LONGEST = 300
_OPENINGS = {
    ".sql": re.compile(r"\s*(?:((?:--.*\s*)+)|/\*((?s:.*?))\*/)"),
    ".py": re.compile(r'(?:\s|#.*)*+"""\s*(.*?)(?:"""|\n)'),
    ".yaml": re.compile(r"\s*((?:#.*\s*)+)"),
}
# Comments that are addressed to a program.
_DIRECTIVE = re.compile(
    r"(?i)dpone-impact:|\+goose|\+migrate|migrate:|liquibase |changeset |atlas:|yaml-language"
)


def authorship(file: Path) -> Authorship:
    by, commit, subject = _last_commit(file)
    return Authorship(by=by, commit=commit, subject=subject, comment=_leading_comment(file))


def _leading_comment(file: Path) -> str:
    try:
        opening = _OPENINGS.get(file.suffix.lower())
        match = opening.match(read_text(file)[:10_000]) if opening else None
    except InputError:
        return ""
    text = (match[match.lastindex or 0] if match else "").splitlines()
    lines = (line.strip().strip("-#*= ") for line in text)
    said = " ".join(line for line in lines if not _DIRECTIVE.match(line))
    return shorten(said, _LONGEST, placeholder=" …")


def _last_commit(file: Path) -> list[str]:
    """Blank outside a repository, or where git is not installed."""
    log = ["git", "--literal-pathspecs", "log", "-1", "--no-show-signature"]
    try:
        done = subprocess.run(
            [*log, "--format=%an%x00%h%x00%s", "--", file.name],
            cwd=file.parent,
            capture_output=True,
            timeout=10,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ["", "", ""]
    fields = done.stdout.decode(errors="replace").strip().split("\0")
    return fields if len(fields) == 3 else ["", "", ""]
