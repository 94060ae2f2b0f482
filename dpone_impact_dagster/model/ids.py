"""Content ids, computed as dpone computes its fingerprints."""

import hashlib
import json

import msgspec


def fingerprint(value: object) -> str:
    text = json.dumps(
        value,
        sort_keys=True,
        separators=(",", ":"),
        ensure_ascii=False,
        default=msgspec.to_builtins,
    )
    return "sha256:" + hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def short(content_id: str) -> str:
    return content_id.removeprefix("sha256:")[:12]
