"""`${VAR}` in a setting, and `$${` for a plain `${`."""

import os
import re

from dpone_impact_dagster.model.errors import InputError


def expand_variables(text: str, place: object) -> str:
    def value_of(match: re.Match[str]) -> str:
        if match[1] is None:
            return "${"
        if match[1] not in os.environ:
            raise InputError(f"{place}: the environment variable {match[1]} is not set")
        return os.environ[match[1]]

    return re.sub(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)\}", value_of, text)


def escape_variables(text: str) -> str:
    """What `expand_variables` turns back into `text`."""
    return text.replace("${", "$${")
