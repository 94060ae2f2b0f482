"""A connection written as a URL. No message here quotes it, since it may hold a password."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

from dpone_impact_dagster.model.errors import InputError

_SCHEME = re.compile(r"\s*([a-z]+)(?:\+\w+)?://", re.IGNORECASE)
_ENGINES = {
    "postgres": {"type": "postgres"},
    "postgresql": {"type": "postgres"},
    "clickhouse": {"type": "clickhouse"},
    "clickhousedb": {"type": "clickhouse"},
    "clickhouses": {"type": "clickhouse", "secure": "true"},
    "http": {"type": "clickhouse"},
    "https": {"type": "clickhouse", "secure": "true"},
    "duckdb": {"type": "duckdb"},
}
_NATIVE_PORTS = (9000, 9440)
_ESCAPE = "Percent-encode any of / ? # @ [ ] in its password, or give `password` beside `url`."


def is_url(text: str) -> bool:
    return "://" in text


def settings_in(url: str, source: object) -> dict[str, object]:
    """The keys of a connection file that the URL stands for."""
    scheme = _SCHEME.match(url)
    if not scheme or scheme[1].lower() not in _ENGINES:
        raise InputError(
            f"{source}: a connection's URL starts with postgresql://, clickhouse://, https:// "
            "or duckdb://"
        )
    settings: dict[str, object] = dict(_ENGINES[scheme[1].lower()])
    try:
        parts = urlsplit("//" + url[scheme.end() :].strip())
        port = parts.port
    except ValueError:
        raise InputError(f"{source}: the URL needs one host and a valid port. {_ESCAPE}") from None
    if settings["type"] == "duckdb":
        # As in SQLAlchemy, three slashes start a relative path and four an absolute one.
        settings["path"] = unquote((parts.netloc + parts.path).removeprefix("/"))
    elif parts.fragment or "@" in parts.path + parts.query:
        raise InputError(f"{source}: the URL is ambiguous. {_ESCAPE}")
    else:
        over_http = settings["type"] == "clickhouse" and port not in _NATIVE_PORTS
        named = {
            "host": parts.hostname,
            "user": parts.username,
            "password": parts.password,
            "database": parts.path.strip("/"),
        }
        settings |= {key: unquote(value) for key, value in named.items() if value}
        settings["http_port" if over_http else "port"] = port
    return settings | dict(parse_qsl(parts.query))
