"""A scheduled load runs only the conversions that an applied migration holds."""

from collections.abc import Iterable

from dpone_impact_dagster.conform.loading import Loading
from dpone_impact_dagster.dialects import Dialect, tokenize
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.findings import Code


def require_gated(loading: Loading, applied: Iterable[str]) -> None:
    """`applied` is SQL that went through the gate. Comments and layout do not count."""
    dialect, spec = loading.dialect, loading.spec
    # Each statement of the load, with the form that it has in a first backfill.
    forms = [(update, update) for update in loading.updates()]
    forms += [
        (loading.insert(position, only_new=True), loading.insert(position, only_new=False))
        for position in range(len(loading.versions))
        if not loading.is_resident(position)
    ]
    ungated = {sql: (_tokens(sql, dialect), _tokens(first, dialect)) for sql, first in forms}
    for statement in applied:
        if not ungated:
            break
        if loading.target in statement:
            known = _tokens(statement, dialect)
            ungated = {sql: either for sql, either in ungated.items() if known not in either}
    if ungated:
        sql = "\n".join(f"{statement};" for statement in ungated)
        raise Refusal(Code.CONFORM_NOT_GATED.finding(spec=spec.source, target=spec.target, sql=sql))


def _tokens(sql: str, dialect: Dialect) -> tuple[str, ...]:
    return tuple(token.text for token in tokenize(sql, dialect) if token.kind != "comment")
