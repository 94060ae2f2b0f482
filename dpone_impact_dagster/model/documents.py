"""Reading text, JSON and YAML as people really save them, and writing a file whole."""

import json
import os
import re
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from dpone_impact_dagster.model.errors import InputError

MAX_DOCUMENT_BYTES = 64 * 2**20
MAX_YAML_DEPTH = 100
MAX_YAML_VALUES = 5_000_000

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# What a web page or an editor leaves behind, and the parser's own message does not name.
_PASTING_FAULTS = {
    r"^```": "is a Markdown fence; remove it",
    r"^ *\t": "is indented with a tab; use spaces",
    r"(^ *|[:-])\xa0": "has a non-breaking space; use a plain one",
}


def read_bytes(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path}: larger than the limit of {limit // 2**20} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def decode(data: bytes, source: object) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{source}, line {line}: not valid {error.encoding.upper()}. Save the file as UTF-8."
        ) from None


def read_text(path: Path) -> str:
    """Return the file's text with every line end as a line feed."""
    return decode(read_bytes(path), path).replace("\r\n", "\n").replace("\r", "\n")


def write_whole(path: Path, data: bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_json(path: Path) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if (key := first_repeat(key for key, _ in pairs)) is not None:
            raise InputError(f"{path}: the key {key!r} is given twice")
        return dict(pairs)

    try:
        return json.loads(read_text(path), object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: JSON nested too deeply, or a number too long") from None


def is_document(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml", ".json")


def read_document(path: Path) -> Any:
    """Read JSON when the name says so, and otherwise YAML."""
    if path.suffix.lower() == ".json":
        return read_json(path)
    return parse_yaml(read_text(path), path)


def parse_yaml(text: str, source: object) -> Any:
    try:
        _check_size(text, source)
        documents = [d for d in yaml.load_all(text, _Loader) if d is not None]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = f"{error.problem}{_likely_cause(text)}"
        if re.search("for the tag|undefined alias", problem):  # it quotes what may be a password
            problem = "a value starts with ! or *; put it in quotes"
        raise InputError(f"{source}{line}: not valid YAML: {problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML: {error}") from None
    if len(documents) > 1:
        raise InputError(f"{source}: holds {len(documents)} YAML documents; expected one")
    return documents[0] if documents else None


def first_repeat(names: Iterable[str]) -> str | None:
    seen = set()
    for name in names:
        if name in seen:
            return name
        seen.add(name)
    return None


class WrittenFloat(float):
    """A number that remembers its spelling, so that version `1.10` is not read as `1.1`."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


_FastLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_FastLoader):  # type: ignore[misc]
    """YAML 1.2 scalars: dates, `16:00`, `007` and `no` stay text. A repeated key is an error."""

    yaml_implicit_resolvers: dict[str, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?[0-9]*\.[0-9]+([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor("tag:yaml.org,2002:float", lambda _, node: WrittenFloat(node.value))


def _likely_cause(text: str) -> str:
    for pattern, cause in _PASTING_FAULTS.items():
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, found.start()) + 1
            return f". Line {line} {cause}."
    return ""


def _check_size(text: str, source: object) -> None:
    """Count values as aliases would expand them, before anything recurses over the document."""
    sizes: dict[str, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_collections):
                raise InputError(f"{source}: the alias *{event.anchor} refers to itself")
            total += sizes.get(event.anchor or "", 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            total += 1
            sizes[anchor or ""] = total - start
        else:
            total += 1
        if len(open_collections) > MAX_YAML_DEPTH:
            raise InputError(f"{source}: nested more than {MAX_YAML_DEPTH} levels deep")
        if total > MAX_YAML_VALUES:
            raise InputError(f"{source}: expands to more than {MAX_YAML_VALUES:,} values")


def at(document: Any, *keys: str) -> Any:
    """The value under nested keys, or None where the document has another shape."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document
