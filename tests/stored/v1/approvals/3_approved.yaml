schema_version: dpone_impact.approval.v1
pack_id: sha256:ef197b0cf0a3fae7fdd2f684c654db6c98d4f68244334c2a7daa33196ef214f7
impact_plan_id: sha256:69869d9e807df386bcabf396da57593d6ff7ca0b65da4650cbb0450a90d3d02e
approved_by: finance
approved_at: '2025-01-01T00:00:21Z'
expires_at: '2124-12-08T00:00:21Z'
approved_risks:
- compatibility_breaking
- data_destructive
