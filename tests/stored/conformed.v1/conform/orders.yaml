strategy: versioned_records
target: conformed.orders
versions:
  - {contract: orders.v1.odcs.yaml, table: raw.orders_v1}
  - {contract: orders.v2.odcs.yaml, table: raw.orders_v2}
