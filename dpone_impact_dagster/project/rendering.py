"""Having an ORM print the SQL of one revision, with the command that the project names."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from dpone_impact_dagster.changes.formats.revisions import Revision, rendered, unrendered
from dpone_impact_dagster.model.documents import read_bytes
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.project.commands import filled_command
from dpone_impact_dagster.project.config import MigrationFolder
from dpone_impact_dagster.project.manifests import beside

USUAL_COMMANDS = {
    "alembic": ("alembic", "upgrade", "{range}", "--sql"),
    "django": ("python", "manage.py", "sqlmigrate", "{app}", "{name}"),
}
_PATIENCE = 120
# A sensor reads each pending revision on every tick, and a command takes a second or more.
_last_rendered: dict[tuple[Path, str], tuple[object, Migration]] = {}


def render(revision: Revision, engine: str, folder: MigrationFolder, project: Path) -> Migration:
    """A revision that cannot be rendered is unknown. `project` is the file that names `folder`."""
    # What it prints depends on its neighbours and on env.py too.
    files = sorted((*revision.path.parent.glob("*.py"), *revision.path.parent.parent.glob("*.py")))
    inputs = folder, project, read_bytes(revision.path), [_touched(file) for file in files]
    made_from, migration = _last_rendered.get((revision.path, engine), (None, None))
    if migration is None or made_from != inputs:
        migration = _run(revision, engine, folder, project)
        # A failure may pass, as when Django's database is down.
        if not migration.warnings:
            _last_rendered[revision.path, engine] = inputs, migration
    return migration


def _touched(file: Path) -> tuple[Path, int]:
    return file, file.lstat().st_ctime_ns


def _run(revision: Revision, engine: str, folder: MigrationFolder, project: Path) -> Migration:
    written, values = folder.command or USUAL_COMMANDS[revision.tool], revision.command_values
    command = filled_command(written, values, f"{project}: migrations: command")
    # What is shown has no variable filled in, and nothing of the output: both may hold a secret.
    shown = shlex.join(re.sub(r"\{(\w+)\}", lambda m: values.get(m[1], m[0]), w) for w in written)
    # The tool is often installed beside us, in an environment that nobody has activated.
    path = os.pathsep.join((*os.get_exec_path(), str(Path(sys.executable).parent)))
    try:
        done = subprocess.run(
            command,
            cwd=beside(project, folder.run_in),
            env={**os.environ, "PATH": path, "PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PATIENCE,
            check=False,
        )
    except OSError as error:
        return unrendered(revision, engine, f"`{shown}` could not be started: {error.strerror}")
    except subprocess.TimeoutExpired:
        return unrendered(revision, engine, f"`{shown}` took more than {_PATIENCE} seconds")
    if done.returncode:
        raised = re.findall(r"(?m)^(?:\w+\.)*([A-Z][a-z]\w+): ", done.stderr)
        cause = f"raised {raised[-1]}" if raised else f"exited with {done.returncode}"
        return unrendered(revision, engine, f"`{shown}` {cause}; run it to see why")
    return rendered(revision, engine, done.stdout)
