"""Names that a program may rely on. A release can add to `surface.json`, and never takes away."""

import json
from pathlib import Path
from typing import get_args

import pytest

import dpone_impact_dagster
from dpone_impact_dagster import plugins
from dpone_impact_dagster.apply.ledger.events import Event
from dpone_impact_dagster.cli.app import _command
from tests.shop import DROP_NOTE

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())
SESSION = (
    "plan drop",
    "gate drop",
    "consumers shop.orders.note",
    "rehearse drop",
    "reject drop --by support --reason no",
    "revoke drop --by support",
    "approve drop --by finance",
    "status drop",
    "status",
    "summary",
    "apply drop --execute",
    "rollback drop",
    "snapshot",
    "unlock",
)


def flags(shop):
    def of(command, words):
        for name, inner in getattr(command, "commands", {}).items():
            yield from of(inner, [*words, name])
        for parameter in command.params:
            for spelling in (*parameter.opts, *parameter.secondary_opts):
                yield " ".join([*words, spelling if spelling.startswith("-") else "ARGUMENT"])

    return of(_command(""), [])


def json_keys(shop):
    def of(value, path):
        yield path
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from of(inner, f"{path}.{key}")
        elif isinstance(value, list):
            for inner in value:
                yield from of(inner, path)

    shop.migration("drop", DROP_NOTE)
    for line in SESSION:
        yield from of(shop.json(*line.split()), line.split(" --")[0] + ": ")


def ids(shop):
    shop.migration("drop", DROP_NOTE)
    plan = shop.json("plan", "drop")
    return plan["pack_id"], plan["impact_plan_id"]


def settings(shop):
    schema = shop.cli("schema").json

    def of(node, path):
        node = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        for key, inner in node.get("properties", {}).items():
            yield f"{path}{key}"
            yield from of(inner, f"{path}{key}.")
        for inner in (*node.get("anyOf", ()), node.get("items"), node.get("additionalProperties")):
            if isinstance(inner, dict):
                yield from of(inner, path)

    return of(schema, "")


def dagster_names(shop):
    repository = dpone_impact_dagster.build_definitions(shop.root).get_repository_def()
    yield from (key.to_user_string() for key in repository.assets_defs_by_key)
    definitions = (*repository.get_all_jobs(), *repository.sensor_defs, *repository.schedule_defs)
    yield from (definition.name for definition in definitions)


def python_names(shop):
    return [*dpone_impact_dagster.__all__, *(f"plugins.{name}" for name in plugins.__all__)]


def ledger_events(shop):
    for event in get_args(Event):
        yield from (f"{event.__struct_config__.tag}.{name}" for name in event.__struct_fields__)


PARTS = (flags, json_keys, ids, settings, dagster_names, python_names, ledger_events)


@pytest.mark.parametrize("part", PARTS)
def test_nothing_released_is_gone(shop, part):
    assert set(RELEASED[part.__name__]) - set(part(shop)) == set()
