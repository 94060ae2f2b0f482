"""Builds valid dpone packs for ClickHouse, with correct ids.

    path = write_pack(tmp_path / "narrow.json", shadow_pack(columns=ORDERS | {"id": "Int32"}))

`setup_sql()` creates the table that the packs call `actual`. Each builder returns the pack as a
dict: edit it to damage it, or edit it and call `sealed` to get another valid pack.
"""

import json

from dpone_impact_dagster.model.ids import fingerprint

TABLE = "shop.orders"
ORDERS = {
    "id": "Int64",
    "customer_id": "Int64",
    "amount": "Decimal(18, 2)",
    "status": "String",
    "note": "Nullable(String)",
}
_HASHED = "target desired_fingerprint actual_fingerprint strategy changes blockers ddl phases"


def setup_sql(table=TABLE, columns=ORDERS, order_by=("id",)):
    """The statements that create the pack's `actual`, with no rows."""
    database = table.partition(".")[0]
    return [f"CREATE DATABASE IF NOT EXISTS `{database}`", _create(table, columns, order_by)]


def flat_pack(*ddl, table=TABLE, actual=ORDERS, columns=None, changes=(), **keys):
    """A pack with flat `ddl`. `actual=None` plans a new table; `keys` replace top-level keys."""
    pack = {
        "schema_version": "dpone.schema_migration_pack.v1",
        "command": "plan",
        "created_at": "2026-01-01T00:00:00+00:00",
        "target": {"sink_type": "clickhouse", "table": table},
        "desired": _desired(table, columns or actual or ORDERS, ["id"]),
        "actual": actual and _actual(table, actual),
        "strategy": "online_safe",
        "changes": list(changes),
        "blockers": [],
        "warnings": [],
        "ddl": list(ddl),
        "phases": [],
        "rollback": {"supported": False, "ddl": []},
    }
    return sealed(pack | keys)


def shadow_pack(*, table=TABLE, actual=ORDERS, columns=None, order_by=("customer_id", "id")):
    """The six phases that rebuild `actual`, sorted by `id`, with `columns` and `order_by`."""
    columns, order_by = columns or actual, list(order_by)
    schema, name = table.split(".")
    shadow = f"{schema}.__dpone_shadow_{name}_{fingerprint([columns, order_by])[-12:]}"
    old, new = _quoted(table), _quoted(shadow)
    items = [_projected(column, type_, actual.get(column)) for column, type_ in columns.items()]
    shared, key = _listed(c for c in columns if c in actual), _listed(order_by)
    expressions = ", ".join(item["expression"] for item in items)
    exchange = f"EXCHANGE TABLES {old} AND {new}"
    checks = [
        *(f"SELECT count() FROM {side}" for side in (old, new)),
        *(f"SELECT cityHash64({shared}) FROM {side} ORDER BY {shared}" for side in (old, new)),
        f"SELECT {key}, count() FROM {new} GROUP BY {key} HAVING count() > 1",
    ]
    phases = [
        phase("prepare"),
        phase("create_shadow", _create(shadow, columns, order_by)),
        phase(
            "backfill", f"INSERT INTO {new} ({_listed(columns)}) SELECT {expressions} FROM {old}"
        ),
        phase("validate", validations=checks),
        phase("cutover", exchange),
        phase("contract", f"DROP TABLE {new}"),
    ]
    changes = [
        listed("column_type", f"columns.{column}.target_type", actual[column], type_)
        if column in actual
        else listed("column_missing", f"columns.{column}", None, type_)
        for column, type_ in columns.items()
        if actual.get(column) != type_
    ]
    if order_by != ["id"]:
        changes += [listed(key, key, ["id"], order_by) for key in ("order_by", "primary_key")]
    return flat_pack(
        table=table,
        actual=actual,
        changes=changes,
        desired=_desired(table, columns, order_by),
        strategy="shadow",
        phases=phases,
        rollback={"supported": True, "supported_until_phase": "contract", "ddl": [exchange]},
        shadow={"actual_table": table, "shadow_table": shadow, "projection": {"items": items}},
    )


def rename_pack(old="customer_id", new="client_id", *, direct=True, table=TABLE, actual=ORDERS):
    """A column rename: direct, or in the four phases of expand and contract."""
    alter = f"ALTER TABLE {_quoted(table)}"
    differing = f"SELECT 1 FROM {_quoted(table)} WHERE `{new}` != `{old}` LIMIT 1"
    phases = [
        phase("expand", f"{alter} ADD COLUMN IF NOT EXISTS `{new}` {actual[old]}"),
        phase("backfill", f"{alter} UPDATE `{new}` = `{old}` WHERE 1"),
        phase("validate", validations=[differing]),
        phase("contract", f"{alter} DROP COLUMN `{old}`"),
    ]
    if direct:
        phases = [phase("direct_rename", f"{alter} RENAME COLUMN `{old}` TO `{new}`")]
    risk = "unsafe_direct_rename" if direct else "schema_identity"
    return flat_pack(
        table=table,
        actual=actual,
        columns={new if column == old else column: type_ for column, type_ in actual.items()},
        changes=[
            listed("column_missing", f"columns.{new}", None, actual[old]),
            listed("target_alias_only", f"columns.{new}", old, new) | {"risk": risk},
        ],
        strategy="block",
        phases=phases,
    )


def phase(name, *operations, validations=()):
    def steps(statements, kind, prefix):
        return [
            {"name": f"{prefix}_{index}", "operation_type": kind, "sql": sql}
            for index, sql in enumerate(statements, 1)
        ]

    return {
        "name": name,
        "preconditions": [],
        "operations": steps(operations, "sql", name),
        "validations": steps(validations, "validation", "validate"),
    }


def listed(change_type, path, actual, desired):
    """An entry of a pack's `changes`."""
    entry = {"change_type": change_type, "path": path, "actual": actual, "desired": desired}
    return {key: value for key, value in entry.items() if value is not None}


def sealed(pack):
    """The pack with the fingerprints and the id that its content has."""
    pack = pack | {
        f"{side}_fingerprint": pack[side] and fingerprint(pack[side])
        for side in ("desired", "actual")
    }
    hashed = {key: pack[key] for key in (*_HASHED.split(), "rollback")}
    return pack | {"pack_id": fingerprint(hashed)}


def write_pack(path, pack):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(pack, indent=2), encoding="utf-8")
    return path


def _quoted(table):
    return ".".join(f"`{part}`" for part in table.split("."))


def _listed(columns):
    return ", ".join(f"`{column}`" for column in columns)


def _create(table, columns, order_by):
    body = ", ".join(f"`{column}` {type_}" for column, type_ in columns.items())
    key = _listed(order_by)
    return f"CREATE TABLE {_quoted(table)} ({body}) ENGINE = MergeTree ORDER BY ({key})"


def _projected(column, type_, old_type):
    if old_type is None:
        return {"column": column, "expression": "NULL", "decision": "new_nullable_column"}
    if old_type != type_:
        return {"column": column, "expression": f"CAST(`{column}`, '{type_}')", "decision": "cast"}
    return {"column": column, "expression": f"`{column}`", "decision": "identity"}


def _columns(columns):
    return {
        name: {"name": name, "target_type": type_, "nullable": type_.startswith("Nullable")}
        for name, type_ in columns.items()
    }


def _desired(table, columns, order_by):
    return {
        "sink_type": "clickhouse",
        "table": table,
        "columns": _columns(columns),
        "options": {"storage": {"clickhouse": {"engine": "MergeTree", "order_by": order_by}}},
        "ddl": [_create(table, columns, order_by)],
    }


def _actual(table, columns):
    return {
        "sink_type": "clickhouse",
        "table": table,
        "columns": _columns(columns),
        "engine": "MergeTree",
        "order_by": ["id"],
        "primary_key": ["id"],
        "table_settings": {"index_granularity": 8192},
    }
