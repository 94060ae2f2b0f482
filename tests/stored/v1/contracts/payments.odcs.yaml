apiVersion: v3.1.0
kind: DataContract
id: payments
version: 1.0.0
status: active
schema:
  - name: payments
    physicalName: shop.payments
    properties:
      - name: amount
        logicalType: integer
        customProperties: [{property: baseline, value: {mean: 10}}]
