"""Running a team's own command: an argument list, with no shell."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from dpone_impact_dagster.model.variables import expand_variables


def filled_command(command: Sequence[str], values: Mapping[str, str], place: str) -> list[str]:
    """Replace `${VARIABLE}`, and each `{key}` that is in `values`."""
    return [
        re.sub(r"\{(\w+)\}", lambda m: values.get(m[1], m[0]), expand_variables(argument, place))
        for argument in command
    ]


def run_command(command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> str | None:
    """Say what went wrong. Output goes to standard error and to no record: it may hold a secret."""
    program = Path(command[0]).name
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=2,
            check=False,
        )
    except OSError as error:
        return f"{program} could not be started: {error.strerror}."
    return f"{program} exited with {done.returncode}; read its output." if done.returncode else None
