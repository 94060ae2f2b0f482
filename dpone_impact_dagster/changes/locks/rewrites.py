"""When PostgreSQL rewrites a table for a column's default, or for its new type."""

import re
from itertools import pairwise

from dpone_impact_dagster.changes.locks.known import Known
from dpone_impact_dagster.changes.parsing.cursor import Cursor
from dpone_impact_dagster.changes.parsing.queries import cursors
from dpone_impact_dagster.dialects import Dialect, unquote
from dpone_impact_dagster.dialects.types import Kind

_VOLATILE = re.compile(
    r"random(_normal)?|nextval|currval|lastval|clock_timestamp|timeofday|gen_salt|gen_random_\w+"
    r"|uuidv\d|uuid_generate_v[147]\w*"
)
# Functions that defaults often call, and the types and keywords that look like a call.
_STEADY = re.compile(
    r"now|(statement|transaction)_timestamp|(current_|local)\w+|timezone|date(_\w+)?|extract|age"
    r"|(to|make|jsonb?|array|string)_\w+|cast|coalesce|nullif|greatest|least|row|concat(_ws)?|md5"
    r"|lower|upper|[lrb]?trim|replace|substr(ing)?|left|right|round|floor|ceil|abs|(en|de)code"
    r"|\w+range|point|numeric|decimal|(var)?char(acter)?|varying|bit|time(stamp)?(tz)?|interval"
    r"|and|or|not|in|any|when|then|else|zone"
)
_WITHOUT_LIMIT = {Kind.TEXT, Kind.DECIMAL, Kind.TIMESTAMP, Kind.TIME}
_FINEST_SECONDS = 6


def is_volatile(default: Cursor, known: Known) -> bool | None:
    """Whether each row needs a value of its own. None if it calls a function that is not known."""
    called = [
        unquote(token, default.dialect).lower()
        for token, after in pairwise(default.tokens)
        if token.kind in ("word", "name") and after.key == "("
    ]
    if any(known.volatile.get(name, _VOLATILE.fullmatch(name)) for name in called):
        return True
    is_known = all(name in known.volatile or _STEADY.fullmatch(name) for name in called)
    return False if is_known else None


def retype_rewrites(
    column: str, old: str | None, new: str, using: str | None, dialect: Dialect
) -> bool | None:
    """None if that depends on an old type that is not known, or on the session's time zone."""
    if not all(_is_plain_cast(value, column, new) for value in cursors(using or "", dialect)):
        return True
    now = dialect.stored_type(new)
    if not old:
        return None if now.kind in _WITHOUT_LIMIT and not now.padded else True
    was = dialect.stored_type(old)
    if dialect.same_type(old, new) or dialect.only_lengthens(old, new):
        return False
    if was.kind == now.kind and now.kind in (Kind.TIMESTAMP, Kind.TIME):
        before, after = (_FINEST_SECONDS if t.scale is None else t.scale for t in (was, now))
        if after < before:
            return True
        if was.zoned == now.zoned:
            return False
        return None if now.kind == Kind.TIMESTAMP else True
    # These are stored alike.
    pair = {was.name or was.kind, now.name or now.kind}
    is_citext = pair == {"citext", Kind.TEXT} and now.size is None and not was.padded
    return not (is_citext or (was.name, now.name) == ("cidr", "inet"))


def _is_plain_cast(using: Cursor, column: str, new: str) -> bool:
    """Whether it is `column` or `column::new`, which is what the engine does unasked."""
    using = using.unwrapped()
    value = using.until("::", ":")
    using.take_all("::", ":")
    is_column = [t.kind for t in value.tokens] in (["word"], ["name"]) and value.column() == column
    return is_column and (not using or using.dialect.same_type(using.text, new))
