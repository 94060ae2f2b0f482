"""Reading evidence files, which can be large and are written by other programs."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from dpone_impact_dagster.model.documents import decode, read_bytes
from dpone_impact_dagster.model.errors import InputError

T = TypeVar("T")

MAX_EVIDENCE_BYTES = 4 * 2**30


class Unreadable(Exception):
    """`problem` ends the finding's code."""

    def __init__(self, problem: str, message: str) -> None:
        super().__init__(message)
        self.problem = problem


def read_evidence(path: Path, remedy: str) -> bytes:
    """The file as UTF-8 with no byte order mark."""
    if not path.exists():
        raise Unreadable("missing", f"{path} does not exist. {remedy}")
    try:
        data = read_bytes(path, MAX_EVIDENCE_BYTES)
        # A large file in plain UTF-8 is not copied.
        if json.detect_encoding(data) != "utf-8":
            return decode(data, path).encode()
    except InputError as error:
        raise Unreadable("unreadable", str(error)) from None
    return data


def parse_json(data: bytes, shape: type[T], source: object, expected: str) -> T:
    """Decode only what `shape` asks for, which is what makes a large file quick."""
    try:
        try:
            return msgspec.json.decode(data, type=shape)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError):
            # Python programs write NaN and lone surrogates, which strict JSON does not have.
            value = json.loads(decode(data, source), parse_constant=lambda _: None)
            strict = json.dumps(value, ensure_ascii=False).encode(errors="replace")
            return msgspec.json.decode(strict, type=shape)
    except msgspec.ValidationError as error:
        raise Unreadable("not_object", f"{source}: not {expected}: {error}") from None
    except json.JSONDecodeError as error:
        message = f"{source}, line {error.lineno}: not valid JSON: {error.msg}"
        raise Unreadable("invalid_json", message) from None
    except InputError as error:
        raise Unreadable("invalid_json", str(error)) from None
    except (RecursionError, ValueError):
        message = f"{source}: JSON nested too deeply, or a number too long"
        raise Unreadable("invalid_json", message) from None
