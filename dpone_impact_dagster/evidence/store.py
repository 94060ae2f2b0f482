"""Files in a local folder or an object store. History is only ever added to."""

import atexit
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urlsplit

import msgspec

from dpone_impact_dagster.evidence.records import Entry, Record
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.documents import write_whole
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.passwords import hide_passwords

T = TypeVar("T")

_RECORD_NAME = re.compile(r"(\d{8}T\d{12}Z)\.([a-z_]+)\.(\w*)\.([0-9a-f]{16})\.json")
_CONTENT_ID = re.compile(r"sha256:([0-9a-f]{64})")


class Store:
    def __init__(self, location: str | Path) -> None:
        self.is_local = "://" not in str(location)
        self._root: Any = Path(location) if self.is_local else _remote(str(location))
        address = urlsplit(str(location))
        self._is_s3 = address.scheme in ("s3", "s3a")
        self.location = str(location).replace(address.netloc, address.netloc.rpartition("@")[2], 1)

    def save_plan(self, plan: Plan) -> None:
        name = f"plans/{plan.impact_plan_id.removeprefix('sha256:')}.json"
        self.write(name, msgspec.json.encode(msgspec.structs.replace(plan, manifest=None)))

    def plan(self, impact_plan_id: str) -> Plan | None:
        if not (match := _CONTENT_ID.fullmatch(impact_plan_id)):
            return None
        name = f"plans/{match[1]}.json"
        plan = self.load(name, Plan)
        if plan and plan.content_id() != impact_plan_id:
            raise self._damaged(name, "its content does not match its id")
        return plan

    def append(self, record: Record) -> Entry:
        data = msgspec.json.format(msgspec.json.encode(record)) + b"\n"
        time = f"{record.at:%Y%m%dT%H%M%S%f}Z"
        entry = Entry(time, record.kind, short(record.pack_id), _digest(data), record.migration)
        self.write(_name_of(entry), data)
        return entry

    def record(self, entry: Entry) -> Record:
        name = _name_of(entry)
        data = self.read(name) or b""
        # Git may turn line ends when the store is kept in a repository.
        if _digest(data.replace(b"\r\n", b"\n")) != entry.digest:
            raise self._damaged(name, "its content does not match its name")
        return self._decode(name, data, Record)

    def history(self) -> dict[str, list[Entry]]:
        """Every migration's entries, oldest first, from one listing."""
        found: dict[str, list[Entry]] = {}
        with self._reaching("listed"):
            for folder, name in self._record_names():
                if match := _RECORD_NAME.fullmatch(name):
                    time, kind, pack, digest = match.groups()
                    migration = unquote(folder)
                    found.setdefault(migration, []).append(
                        Entry(time, kind, pack, digest, migration)
                    )
        return {migration: sorted(entries) for migration, entries in found.items()}

    def load(self, name: str, kind: type[T]) -> T | None:
        data = self.read(name)
        return None if data is None else self._decode(name, data, kind)

    def read(self, name: str) -> bytes | None:
        with self._reaching("read"):
            try:
                return bytes((self._root / name).read_bytes())
            except (FileNotFoundError, NotADirectoryError):
                return None
            except PermissionError:
                # S3 denies a missing key to a role that may list only one prefix.
                if self._is_s3 and not self._find(name):
                    return None
                raise

    def write(self, name: str, data: bytes) -> None:
        with self._reaching("written"):
            if self.is_local:
                write_whole(self._root / name, data)
                return
            # S3 has no folders, and s3fs takes mkdir for a request to create the bucket.
            if not self._is_s3:
                (self._root / name).parent.mkdir(parents=True, exist_ok=True)
            (self._root / name).write_bytes(data)

    def local_path(self, name: str) -> Path:
        """Where a stored file can be read from this machine. It need not exist."""
        if self.is_local:
            return Path(self._root / name)
        data = self.read(name)
        copy = _scratch() / _digest(data or b"") / name
        if data is not None and not copy.exists():
            write_whole(copy, data)
        return copy

    def _record_names(self) -> Iterator[tuple[str, str]]:
        history = self._root / "history"
        if not self.is_local:
            for path in self._find("history/"):
                folder, name = path.split("/")[-2:]
                yield folder, name
        elif history.is_dir():
            for folder in history.iterdir():
                if folder.is_dir():
                    yield from ((folder.name, name) for name in os.listdir(folder))  # noqa: PTH208

    def _find(self, start: str) -> list[str]:
        """The remote files in a folder or, on S3, those whose name starts so."""
        files = self._root.fs
        files.invalidate_cache()
        if self._is_s3:  # with a prefix, s3fs only lists, and asks for no key that may be missing
            return list(files.find(self._root.path.rstrip("/"), prefix=start))
        return list(files.find((self._root / start).path))

    def _decode(self, name: str, data: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.DecodeError as error:
            raise self._damaged(name, f"it is damaged, or from a later release: {error}") from None

    def _damaged(self, name: str, problem: str) -> ImpactError:
        return ImpactError(
            Code.EVIDENCE_DAMAGED.finding(name=name, location=self.location, problem=problem)
        )

    @contextmanager
    def _reaching(self, verb: str) -> Iterator[None]:
        # Each object store's client has exception types of its own.
        expected = OSError if self.is_local else Exception
        try:
            yield
        except expected as error:
            said = hide_passwords(str(error))
            raise ImpactError(
                Code.EVIDENCE_UNREACHABLE.finding(location=self.location, verb=verb, error=said),
                transient=True,
            ) from None


def _name_of(entry: Entry) -> str:
    folder = re.sub(r"^\.", "%2E", quote(entry.migration, safe=""))
    return f"history/{folder}/{entry.time}.{entry.kind}.{entry.pack}.{entry.digest}.json"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _remote(url: str) -> Any:
    from upath import UPath

    try:
        root = UPath(url)
        root.fs  # noqa: B018  (connects the driver, so that a missing one is reported here)
    except (ImportError, ValueError) as error:
        scheme = urlsplit(url).scheme
        said = hide_passwords(str(error))
        raise ImpactError(f"An evidence store at {scheme}:// cannot be opened: {said}") from None
    return root


@cache
def _scratch() -> Path:
    folder = tempfile.mkdtemp(prefix="dpone-impact-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
