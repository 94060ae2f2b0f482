# A customer used to have one phone number, and can now have several.
strategy: versioned_records
target: conformed.contacts
versions:
  - {contract: contacts.v1.odcs.yaml, table: raw.contacts_v1}
  - {contract: contacts.v2.odcs.yaml, table: raw.contacts_v2}
