"""An `is_incremental()` block is compiled where the table exists, and not in CI's empty schema."""

import re

from dpone_impact_dagster.dbt.manifests import Model
from dpone_impact_dagster.lineage.templates import incremental_blocks

_ELSE = re.compile(r"\{%[-+]?\s*else\s*[-+]?%\}")
_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
_TAG = re.compile(r"(\{\{.*?\}\}|\{%.*?%\})", re.DOTALL)
_THIS = re.compile(r"\{\{-?\s*this\s*-?\}\}")
# Each tag can stand for any text, and a search for many of them can take very long.
_MOST_TAGS = 4


def blocks_of(model: Model) -> list[list[str]]:
    """The words of each block, as they are written."""
    return [block.split() for block in _blocks(model)]


def without_blocks(model: Model) -> tuple[str, list[int]]:
    """The SQL without what its blocks put there, and which branch of each was found in it."""
    sql, taken = model.sql, []
    for block in _blocks(model):
        for number, branch in enumerate(_ELSE.split(block)):
            if (pattern := _pattern(branch)) and len(re.findall(pattern, sql)) == 1:
                sql = re.sub(pattern, " ", sql)
                taken.append(number)
                break
    return sql, taken


def as_on_first_build(model: Model) -> str:
    """The SQL without its blocks, where it is certain what they put there. A trace reads the
    blocks from the template, so it then finds the same whichever way they were compiled."""
    blocks = _blocks(model)
    is_plain = all(_THIS.fullmatch(tag) for block in blocks for tag in _TAG.findall(block))
    return without_blocks(model)[0] if blocks and is_plain else model.sql


def _blocks(model: Model) -> list[str]:
    template = model.raw_code or ""
    return incremental_blocks(_COMMENT.sub("", template)) if "is_incremental" in template else []


def _pattern(branch: str) -> str:
    pieces = _TAG.split(branch.strip())
    texts, tags = pieces[::2], pieces[1::2]
    if not "".join(texts).strip() or sum(not _THIS.fullmatch(tag) for tag in tags) > _MOST_TAGS:
        return ""
    parts = [r"\s+".join(map(re.escape, texts[0].split()))]
    for tag, text in zip(tags, texts[1:], strict=True):
        if _THIS.fullmatch(tag):
            parts.append(r"[^\s()]+")
        else:
            parts.append(r"(?s:.{0,200}?)" if text.strip() else r"[^\n)]*")
        parts.append(r"\s+".join(map(re.escape, text.split())))
    return r"\s*".join(filter(None, parts))
