"""The store under the S3 policy of docs/deployment.md, on a stand-in for s3fs that enforces it."""

import io
from contextlib import contextmanager

import pytest
from fsspec import AbstractFileSystem
from fsspec.registry import _registry

from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.model.errors import ImpactError
from tests.shop import Shop

PREFIX = "acme-data/impact/"


class LimitedRole(AbstractFileSystem):
    """It may get, put and list below the prefix. All else, such as CreateBucket, is denied."""

    protocol = ("s3", "s3a")
    cachable = False
    objects: dict[str, bytes]

    def _deny(self, *_, **__):
        raise PermissionError("Access Denied")

    mkdir = makedirs = info = ls = rm = rm_file = mv = cp_file = _deny

    def _key(self, path):
        key = self._strip_protocol(path)
        return key if key.startswith(PREFIX) else self._deny()

    @contextmanager
    def open(self, path, mode="rb", **_):
        key = self._key(path)
        if "w" in mode:
            yield (file := io.BytesIO())
            self.objects[key] = file.getvalue()
        elif key in self.objects:
            yield io.BytesIO(self.objects[key])
        else:  # only a role that may list the whole bucket is told that a key is missing
            self._deny()

    def find(self, path, prefix="", **_):
        start = self._key(f"{path}/{prefix}_").removesuffix("_")
        found = sorted(key for key in self.objects if key.startswith(start))
        # Where a folder is empty, s3fs goes on to ask for a key of that name.
        return found if found or prefix else self.info(path)


@pytest.fixture
def objects(monkeypatch):
    monkeypatch.setitem(_registry, "s3", LimitedRole)
    monkeypatch.setattr(LimitedRole, "objects", {}, raising=False)
    return LimitedRole.objects


def test_a_migration_is_planned_approved_and_applied_under_the_prefix(objects, tmp_path):
    shop = Shop(tmp_path / "shop")
    shop.configure(evidence=f"s3://{PREFIX}")
    shop.migration("drop", "ALTER TABLE shop.orders DROP COLUMN note")
    assert shop.apply("drop")["status"] == "blocked"
    shop.approve("drop")
    assert shop.apply("drop")["status"] == "applied"
    assert {"history", "plans"} <= {key.removeprefix(PREFIX).split("/")[0] for key in objects}


def test_a_key_that_is_denied_is_not_taken_for_a_missing_one(objects, monkeypatch):
    store = Store(f"s3://{PREFIX}")
    assert (store.read("queue/objections.json"), store.history()) == (None, {})
    store.write("queue/objections.json", b"{}")
    monkeypatch.setattr(LimitedRole, "open", LimitedRole._deny)
    for denied in (store, Store("s3://acme-data/elsewhere")):
        with pytest.raises(ImpactError, match="Access Denied"):
            denied.read("queue/objections.json")
