"""What may be shown of a PostgreSQL error: all but the values of rows."""

import re
from collections.abc import Callable

import psycopg

from dpone_impact_dagster.targets.row_values import with_names_only, without_values

# Data exceptions, errors of foreign servers, and errors in external routines.
_ABOUT_A_VALUE = ("22", "HV", "38", "39")
# The message names a constraint or a view, and the detail quotes the row.
_ABOUT_A_ROW = ("23", "44")
_RAISED_BY_CODE = ("exec_stmt_raise", "exec_stmt_assert")
_KEY = re.compile(r"Key \((.*?)\)=\(")
_FUNCTION = re.compile(r'PL/pgSQL function (?:[^\s(]*\.)?"?([^\s("]+)"?\(')


def message_of(error: psycopg.Error, sql: str, source_of: Callable[[str], str]) -> str:
    """`source_of` gives the body of a function, whose RAISE may mix its own words with values."""
    state, said = error.sqlstate or "", error.diag
    message, detail = said.message_primary or str(error), said.message_detail or ""
    if said.source_function in _RAISED_BY_CODE:
        function = _FUNCTION.search(said.context or "")
        if not function:
            return without_values(message, sql, own_words=True)
        shown = without_values(message, f"{sql} {source_of(function[1])}", own_words=True)
        return f"the function {function[1]} raised: {shown}"
    if state.startswith(_ABOUT_A_VALUE):
        return without_values(message, sql)
    if state.startswith(_ABOUT_A_ROW):
        key = _KEY.match(detail)
        return f"{message}, on the key ({key[1]})" if key else message
    return with_names_only(": ".join(filter(None, (message, detail))), sql)
