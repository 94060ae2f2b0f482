"""Taking the values of rows out of an engine's error, which is printed and kept for good.

Engines quote values in many ways, and sometimes not at all. So a word is shown only if it is known
to be no value: it stands in the SQL, or it is one of those that errors are made of.
"""

import re

WITHHELD = "…"

_ERROR_WORDS = frozenset(
    """
    a according addition after all already an and any argument array as at be because been before
    between big bounds but by byte can can't cannot cast casting character characters check column
    columns commit constraint contains conversion convert converted converting could data date
    decimal destination detected digit digits division does domain double due duplicate during
    element empty encoding end enum error exception executing execution exist exists expected
    expression failed few field fit for foreign format found from function happened has illegal in
    index input instead integer into invalid is it json key large length literal logarithm long
    malformed many match must multiplication mutation negative no non non-nullable not null number
    numeric of on one only or out overflow parse parsed part position precision present primary
    range reason referenced returned root row rows safely scale sequence small source specifier
    square still string subquery subtraction syntax table take than that the this time timestamp to
    too type unexpected unique unknown unrecognized unsupported value values varying violated
    violates violation was when while with zero zone
    """.split()  # noqa: SIM905
)
_TYPE = re.compile(
    r"(?i)(big|small|tiny|huge)int|u?(int|float|decimal|date|datetime)(8|16|32|64|128|256)?"
    r"|(var)?char|bool(ean)?|text|real|uuid|jsonb|interval|inet|ipv[46]|bytea|blob|xml"
)
_QUOTED = re.compile(r"""(?<!\w)(["'])(.*?)\1(?!\w)""", re.DOTALL)
_WORD = re.compile(r"""[^\s"'`()\[\]{},:;=!…]+(?:'t\b)?""")
_NAME = re.compile(r"[^\W\d][\w$.]*")
_MOST_CHARACTERS = 2000


def without_values(message: str, sql: str, *, own_words: bool = False) -> str:
    """For an error about a row. With `own_words` its author is the SQL's, not the engine."""
    written = {word.casefold() for word in re.findall(r"\w+", sql) + _WORD.findall(sql)}

    def quoted(match: re.Match[str]) -> str:
        is_written = match[2] in sql or match[2].casefold() in written
        return match[0] if is_written else f"{match[1]}{WITHHELD}{match[1]}"

    def word(match: re.Match[str]) -> str:
        core = match[0].rstrip(".").casefold()
        is_wording = not own_words and (core in _ERROR_WORDS or _TYPE.fullmatch(core))
        return match[0] if not core or core in written or is_wording else WITHHELD

    masked = _WORD.sub(word, _QUOTED.sub(quoted, message[:_MOST_CHARACTERS]))
    return re.sub(f"{WITHHELD}(?: {WITHHELD})+", WITHHELD, " ".join(masked.split()))


def with_names_only(message: str, sql: str) -> str:
    """For any other error: what it quotes is kept if that is a name, or stands in the SQL."""

    def quoted(match: re.Match[str]) -> str:
        harmless = match[2] in sql or _NAME.fullmatch(match[2])
        return match[0] if harmless else f"{match[1]}{WITHHELD}{match[1]}"

    return _QUOTED.sub(quoted, message)
