"""What a dbt model's template can read although its compiled SQL does not show it."""

import re

from dpone_impact_dagster.lineage.names import words
from dpone_impact_dagster.lineage.nodes import EVERY_COLUMN

_COMMENT = re.compile(r"\{#.*?#\}|--[^\n]*", re.DOTALL)
_STAR = re.compile(r"(select|distinct)\s*\*|\w\.\*", re.IGNORECASE)
# Its columns are the model's own, whatever the model's inputs call them.
_OF_ITSELF = re.compile(r"\(\s*select\s+\w+\(\w+\)\s+from\s*\{\{\s*this\s*\}\}\s*\)", re.IGNORECASE)
_TAG = re.compile(r"\{%[-+]?\s*(if|endif)\b(.*?)%\}", re.DOTALL)
_QUERYING = re.compile(
    r"\b(run_query|statement|get_column_values|get_single_value|get_query_\w+)\("
)
# Far quicker to look for than the patterns, and most templates have none.
_CUES = ("is_incremental", "run_query", "statement", "get_")
# A tag, or a whole `set` or `call` block, which is then group 1.
_JINJA = re.compile(
    r"\{%[-+]?\s*(set\s+\w+\s*-?%\}.*?endset|call\b.*?endcall)|\{[{%].*?[%}]\}", re.DOTALL
)


def hidden_words(template: str, sql: str) -> set[str]:
    """The words of the branches and compile-time queries that left no trace in the SQL."""
    if not any(cue in template for cue in _CUES):
        return set()
    template = _COMMENT.sub("", template)
    compiled = f" {' '.join(words(_COMMENT.sub('', sql)))} "
    hidden: set[str] = set()
    for block in incremental_blocks(template):
        pieces = [words(piece or "") for piece in _JINJA.split(block)]
        if any(piece and f" {' '.join(piece)} " not in compiled for piece in pieces):
            hidden |= _columns_in(_OF_ITSELF.sub("", block))
    if _QUERYING.search(template):
        for tag in _JINJA.finditer(template):
            if tag[1] or _QUERYING.search(tag[0]):
                hidden |= _columns_in(tag[0])
    return hidden


def _columns_in(text: str) -> set[str]:
    return {*words(text), EVERY_COLUMN} if _STAR.search(text) else set(words(text))


def incremental_blocks(template: str) -> list[str]:
    """Each `{% if is_incremental() %}` block, with its other branches."""
    blocks: list[str] = []
    starts: list[int | None] = []
    for tag in _TAG.finditer(template):
        if tag[1] == "if":
            starts.append(tag.end() if "is_incremental" in tag[2] else None)
        elif starts and (start := starts.pop()) is not None:
            blocks.append(template[start : tag.start()])
    return blocks
