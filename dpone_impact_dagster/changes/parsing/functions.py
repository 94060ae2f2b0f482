"""Which function calls are known to leave tables alone. On PostgreSQL any other can write."""

import re
from collections.abc import Iterator

from dpone_impact_dagster.changes.parsing.cursor import Cursor
from dpone_impact_dagster.dialects import unquote

# Words that a parenthesis follows without being a call.
_SYNTAX = """all and any array as between by case conflict cube distinct else except exists filter
    from group grouping having ilike in insert intersect is join lateral like limit materialized
    not offset on or over partition recursive repeatable returning rollup row select set sets some
    system bernoulli then to union using value values when where with zone
    first next overlaps escape only"""
_TYPES = (
    "bit char character decimal float interval numeric time timestamp timestamptz varchar varying"
)
_FUNCTIONS = """abs acos age ascii asin atan atan2 avg btrim cardinality cast cbrt ceil ceiling chr
    coalesce concat concat_ws convert_from convert_to corr cos count crypt cume_dist currval date
    daterange decode degrees dense_rank digest div encode every exp extract factorial first_value
    floor format gcd gen_random_bytes gen_random_uuid gen_salt greatest hashtext hmac host hstore
    initcap int4range int8range isempty isfinite lag last_value lastval lcm lead least left length
    ln log log10 lower lpad ltrim max md5 min mod mode nextval normalize now nth_value ntile nullif
    num_nonnulls num_nulls numrange overlay percent_rank pi point position pow power radians random
    rank repeat replace reverse right round row_number row_to_json rpad rtrim scale setweight sign
    similarity sin split_part sqrt starts_with strpos substr substring sum tan text timezone
    translate trim trunc tsrange tstzrange unaccent unnest upper variance version width_bucket
    generate_series generate_subscripts bit_length char_length character_length octet_length
    date_bin date_part date_trunc time_bucket obj_description col_description format_type
    string_agg string_to_array string_to_table any_value int4 int8 float8 uuidv4 uuidv7"""
_KNOWN = frozenset(f"{_SYNTAX} {_TYPES} {_FUNCTIONS}".split())
_FAMILIES = re.compile(
    r"jsonb?_(agg|array|build|each|extract|insert|object|path|populate|pretty|set|strip|to|typeof)\w*"
    r"|array_(agg|append|cat|dims|fill|length|lower|positions?|prepend|remove|replace|to_\w+|upper)"
    r"|to_(char|date|hex|jsonb?|number|reg\w+|timestamp|tsquery|tsvector)|\w+_tsquery"
    r"|make_(date|time|timestamp|timestamptz|interval)|justify_\w+|regexp_\w+|regr_\w+|covar_\w+"
    r"|(bit|bool)_(and|or|xor)|(stddev|var)(_pop|_samp)?|percentile_(cont|disc)|sha\d+|quote_\w+"
    r"|(clock|statement|transaction|current)_timestamp|current_(database|schemas?|setting)"
    r"|uuid_generate_\w+|st_\w+|has_\w+_privilege"
    r"|pg_(get_\w+|\w*advisory\w+|\w+_size|size_pretty|sleep|typeof|notify|backend_pid)"
)


def calls_in(cursor: Cursor) -> Iterator[tuple[str, Cursor]]:
    """Each call's name and arguments, on the engines where a function can write."""
    if cursor.engine not in ("postgres", "snowflake", "duckdb") or not cursor:
        return
    first = cursor.peek().start
    for place in cursor.find_all("("):
        token, back = place.peek(-1), -2
        if token.kind not in ("word", "name") or token.start < first:
            continue
        parts = [unquote(token, cursor.dialect).lower()]
        while place.peek(back).key == ".":
            parts.insert(0, place.peek(back - 1).text.lower())
            back -= 2
        arguments = place.group()
        # A table, an alias, a type or a CTE, followed by its columns or its size.
        named = place.peek(0).key == "AS" and place.peek(1).key in ("(", "MATERIALIZED", "NOT")
        if not (named or arguments.peek(back - 1).key in ("INTO", "AS", "::", ")", "ORDINALITY")):
            yield ".".join(parts).removeprefix("pg_catalog."), arguments


def is_built_in(name: str, engine: str) -> bool:
    if engine == "snowflake":
        return not name.startswith("system$")
    if engine == "duckdb":
        return not name.endswith("_execute")
    return name in _KNOWN or bool(_FAMILIES.fullmatch(name))
