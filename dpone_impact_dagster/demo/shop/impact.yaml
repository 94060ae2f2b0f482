version: 1

migrations:
  - {path: migrations/warehouse, target: warehouse}
  - {path: migrations/analytics, target: analytics}
manifests: [manifests]
contracts:
  - {path: contracts, target: warehouse}
# `dpone-impact conform` wrote the migrations 004 and 005 from these.
conformed:
  - {path: conform/shipments.yaml, target: warehouse}
  - {path: conform/contacts.yaml, target: warehouse}
# An approval file that is merged into this folder counts like a click in Dagster.
approvals: approvals

targets:
  warehouse:
    connection: {type: duckdb, path: data/warehouse.duckdb}
  analytics:
    connection: {type: clickhouse, path: data/clickhouse}

schema_impact:
  mode: gate
  approval:
    auto_approve_safe: true
  sources:
    manifests: true
    dbt_manifest: dbt/target/manifest.json
    openlineage: lineage/events.jsonl
  owners:
    default: data-platform
