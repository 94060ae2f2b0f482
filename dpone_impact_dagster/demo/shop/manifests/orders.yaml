name: orders
source:
  type: postgres
  connection_type: env
  connection_id: shop
  table: {schema: public, name: orders}
sink:
  type: clickhouse
  connection_type: env
  connection_id: analytics
  table: {schema: analytics, name: orders}
  strategy: {mode: full_refresh}
  options:
    schema_contract:
      columns:
        order_id: {type: bigint, nullable: false}
        customer_id: {type: bigint, nullable: false}
        amount: {type: decimal, precision: 18, scale: 2, nullable: false}
        status: {type: string, nullable: false}
    physical_design:
      storage:
        clickhouse:
          engine: MergeTree
          order_by: [customer_id, order_id]
      migration: {strategy: shadow}
    schema_impact:
      enabled: true
      sources:
        manual:
          consumers:
            - id: finance.daily_margin
              type: dashboard
              owner: finance-analytics
              reads:
                - dataset: clickhouse.analytics.orders
                  columns: [amount, customer_id]
