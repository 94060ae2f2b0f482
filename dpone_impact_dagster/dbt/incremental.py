"""An `is_incremental()` block is compiled where the table exists, and not in CI's empty schema."""

import re

from dpone_impact_dagster.dbt.manifests import Manifest, Model
from dpone_impact_dagster.lineage.templates import incremental_blocks

_ELSE = re.compile(r"\{%[-+]?\s*else\s*[-+]?%\}")
_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
_TAG = re.compile(r"(\{\{.*?\}\}|\{%.*?%\})", re.DOTALL)
_THIS = re.compile(r"\{\{-?\s*this\s*-?\}\}")
_PLAIN_IF = re.compile(r"\{%[-+]?\s*if\s+is_incremental\(\)\s*[-+]?%\}")
_ENDIF = re.compile(r"\{%[-+]?\s*endif\s*[-+]?%\}")
# Each tag can stand for any text, and a search for many of them can take very long.
_MOST_TAGS = 4


def blocks_of(manifest: Manifest, model: Model) -> list[list[str]]:
    """The words of each block and of any unusual condition, and the macros that a block calls."""
    if not (template := _template(model)):
        return []
    blocks = incremental_blocks(template)
    conditions = (tag for tag in _TAG.findall(template) if "is_incremental" in tag)
    written = [*blocks, *(tag for tag in conditions if not _PLAIN_IF.fullmatch(tag))]
    tags = " ".join(tag for block in blocks for tag in _TAG.findall(block))
    macros = manifest.digests_of_macros(set(re.findall(r"(\w+)\s*\(", tags)))
    return [text.split() for text in (*written, *macros)]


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
    return without_blocks(model)[0] if blocks and all(map(_is_plain, blocks)) else model.sql


def as_on_later_builds(model: Model) -> str | None:
    """The SQL with its one plain block, or None unless it is certain what goes where."""
    template, blocks = _template(model), _blocks(model)
    if template.count("is_incremental") != 1 or not (blocks and _is_plain(blocks[0])):
        return None
    if not ((start := _PLAIN_IF.search(template)) and model.relation_name):
        return None
    before = _TAG.split(template[: start.start()])[-1]
    after, *rest = _TAG.split(_ENDIF.split(template[start.end() :], maxsplit=1)[1])
    place = rf"({_words(before)})\s*{_words(after)}{'' if rest else '$'}"
    sql = without_blocks(model)[0].rstrip()
    if len(found := list(re.finditer(place, sql))) != 1:
        return None
    block = _THIS.sub(lambda _: model.relation_name or "", blocks[0])
    return "\n".join((sql[: found[0].end(1)], block, sql[found[0].end(1) :]))


def _template(model: Model) -> str:
    """Without its comments. It is empty for a model that has no block."""
    template = model.raw_code or ""
    return _COMMENT.sub("", template) if "is_incremental" in template else ""


def _blocks(model: Model) -> list[str]:
    return incremental_blocks(_template(model))


def _is_plain(block: str) -> bool:
    return all(_THIS.fullmatch(tag) for tag in _TAG.findall(block))


def _words(text: str) -> str:
    return r"\s+".join(map(re.escape, text.split()))


def _pattern(branch: str) -> str:
    pieces = _TAG.split(branch.strip())
    texts, tags = pieces[::2], pieces[1::2]
    if not "".join(texts).strip() or sum(not _THIS.fullmatch(tag) for tag in tags) > _MOST_TAGS:
        return ""
    parts = [_words(texts[0])]
    for tag, text in zip(tags, texts[1:], strict=True):
        if _THIS.fullmatch(tag):
            parts.append(r"[^\s()]+")
        else:
            parts.append(r"(?s:.{0,200}?)" if text.strip() else r"[^\n)]*")
        parts.append(_words(text))
    return r"\s*".join(filter(None, parts))
