apiVersion: v3.1.0
kind: DataContract
id: orders
version: 2.0.0
status: active
schema:
  - name: orders
    properties:
      - {name: id, logicalType: integer, primaryKey: true, required: true}
      - id: amount
        name: euros
        logicalType: number
        physicalType: decimal(18,2)
        customProperties: [{property: unit, value: EUR}]
      - {id: placed, name: placed_at, logicalType: timestamp, physicalType: timestamptz}
