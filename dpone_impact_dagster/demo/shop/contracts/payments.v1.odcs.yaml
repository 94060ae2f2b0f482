apiVersion: v3.2.0
kind: DataContract
id: payments
version: 1.0.0
status: active
team: {name: payments-engineering}

schema:
  - name: payments
    physicalName: raw.payments
    properties:
      - name: payment_id
        description: The payment provider's number for it.
        physicalType: bigint
        primaryKey: true
        required: true
      - name: order_id
        description: The order that it pays for.
        physicalType: bigint
        required: true
      - name: method
        description: How the customer paid.
        physicalType: text
        required: true
        enum: [{value: card}, {value: invoice}]
        customProperties:
          - {property: enumOpen, value: false}
      - name: amount
        description: What was received, with tax.
        logicalType: integer
        physicalType: bigint
        required: true
        logicalTypeOptions: {minimum: 0}
        customProperties:
          - {property: unit, value: USD cents}

customProperties:
  - {property: stableIds, value: true}
  - property: breachAction
    value: {validity: quarantine_rows, uniqueness: block_downstream}
  - property: notApplicable
    value:
      freshness: The demo's data never changes.
      completeness: The demo's data never changes.
      distribution: The demo's data never changes.
      consistency: Its orders are in no contract yet.
      correction: Nobody is on call for a demo.
