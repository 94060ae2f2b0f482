shop:
  target: demo
  outputs:
    demo:
      type: duckdb
      path: ../data/warehouse.duckdb
