apiVersion: v3.1.0
kind: DataContract
id: orders
version: 1.0.0
status: active
schema:
  - name: orders
    properties:
      - {name: id, logicalType: integer, primaryKey: true, required: true}
      - id: amount
        name: cents
        logicalType: integer
        physicalType: integer
        customProperties: [{property: unit, value: cents}]
      - id: placed
        name: placed_local
        logicalType: timestamp
        physicalType: timestamp
        logicalTypeOptions: {defaultTimezone: Europe/Berlin}
