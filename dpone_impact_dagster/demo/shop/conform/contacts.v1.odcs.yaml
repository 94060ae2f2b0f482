apiVersion: v3.2.0
kind: DataContract
id: contacts
version: 1.0.0
status: active

schema:
  - name: contacts
    properties:
      - {name: customer_id, description: Whose they are., physicalType: bigint, primaryKey: true}
      - {name: phone, id: phone, description: Their phone number., physicalType: text}
