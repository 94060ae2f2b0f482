migrations: [migrations]
contracts: [contracts]
approvals: approvals
evidence: evidence
targets:
  warehouse:
    connection: {type: duckdb, path: warehouse.duckdb}
schema_impact:
  sources:
    database: true
    manual:
      consumers:
        - {id: margin, owner: finance, reads: [{dataset: shop.orders, columns: [amount, note]}]}
        - {id: mailing, owner: growth, reads: [{dataset: shop.customers, columns: [email]}]}
