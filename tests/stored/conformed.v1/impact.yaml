migrations: [migrations]
conformed: [conform/orders.yaml]
evidence: evidence
targets:
  warehouse:
    connection: {type: duckdb, path: warehouse.duckdb}
schema_impact:
  sources:
    manual:
      consumers:
        - {id: mailing, owner: growth, reads: [{dataset: shop.customers, columns: [email]}]}
