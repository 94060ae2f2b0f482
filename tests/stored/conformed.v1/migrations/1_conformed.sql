-- Conforms conformed.orders from raw.orders_v1 (1.0.0), raw.orders_v2 (2.0.0).
-- Written by `dpone-impact conform` with the strategy versioned_records.
-- dpone-impact: engine duckdb

-- dpone-impact: phase check
-- Nothing is changed unless every raw row fits.

-- dpone-impact: validate
SELECT 'raw.orders_v1: id is not a whole number in range. Declare its physicalType' AS problem, count(*) AS found
FROM "raw"."orders_v1" WHERE CAST("id" AS BIGINT) <> "id" HAVING count(*) > 0
UNION ALL
SELECT 'raw.orders_v1: id is NULL, and is required' AS problem, count(*) AS found
FROM "raw"."orders_v1" WHERE "id" IS NULL HAVING count(*) > 0
UNION ALL
SELECT 'raw.orders_v1: placed_local is stored with a zone, unlike its contract. Declare its physicalType' AS problem, count(*) AS found
FROM "raw"."orders_v1" WHERE typeof("placed_local") = 'TIMESTAMP WITH TIME ZONE' HAVING count(*) > 0
UNION ALL
SELECT 'raw.orders_v1: placed_local is stored with a zone, unlike its contract. Declare its physicalType' AS problem, count(*) AS found
FROM "raw"."orders_v1" WHERE typeof("placed_local") = 'TIMESTAMP WITH TIME ZONE' HAVING count(*) > 0
UNION ALL
SELECT 'raw.orders_v2: id is not a whole number in range. Declare its physicalType' AS problem, count(*) AS found
FROM "raw"."orders_v2" WHERE CAST("id" AS BIGINT) <> "id" HAVING count(*) > 0
UNION ALL
SELECT 'raw.orders_v2: id is NULL, and is required' AS problem, count(*) AS found
FROM "raw"."orders_v2" WHERE "id" IS NULL HAVING count(*) > 0
UNION ALL
SELECT 'raw.orders_v2: placed_at is stored without a zone, unlike its contract. Declare its physicalType' AS problem, count(*) AS found
FROM "raw"."orders_v2" WHERE NOT (typeof("placed_at") = 'TIMESTAMP WITH TIME ZONE') HAVING count(*) > 0
UNION ALL
SELECT 'keys that come more than once' AS problem, count(*) AS found
FROM (SELECT 1 AS one FROM (
    SELECT "id" AS key_1, 1 AS key_2 FROM "raw"."orders_v1"
    UNION ALL SELECT "id" AS key_1, 2 AS key_2 FROM "raw"."orders_v2"
) AS incoming GROUP BY key_1, key_2 HAVING count(*) > 1) AS repeated HAVING count(*) > 0;

-- dpone-impact: phase prepare
CREATE SCHEMA IF NOT EXISTS "conformed";
CREATE TABLE "conformed"."orders" (
    "id" BIGINT NOT NULL,
    "cents" INTEGER,
    "placed_local" TIMESTAMP,
    "euros" DECIMAL(18, 2),
    "placed_at" TIMESTAMPTZ,
    "schema_version" INTEGER NOT NULL
);

COMMENT ON TABLE "conformed"."orders" IS 'Serves orders 1.0.0. Serves orders 2.0.0.';
COMMENT ON COLUMN "conformed"."orders"."id" IS 'Valid in schema_version 1, 2.';
COMMENT ON COLUMN "conformed"."orders"."cents" IS 'Valid in schema_version 1.';
COMMENT ON COLUMN "conformed"."orders"."placed_local" IS 'Valid in schema_version 1.';
COMMENT ON COLUMN "conformed"."orders"."euros" IS 'Valid in schema_version 1, 2.';
COMMENT ON COLUMN "conformed"."orders"."placed_at" IS 'Valid in schema_version 1, 2.';
COMMENT ON COLUMN "conformed"."orders"."schema_version" IS 'The version that the row came in. Serves orders 1.0.0. Serves orders 2.0.0.';
CREATE TABLE "conformed"."orders__backfill" (version VARCHAR, raw_rows BIGINT, skipped_times BIGINT, repeated_times BIGINT);

-- dpone-impact: phase backfill
-- Count the raw rows, then convert them.
INSERT INTO "conformed"."orders__backfill"
SELECT
    '1.0.0',
    count(*),
    count(CASE WHEN timezone('Europe/Berlin', timezone('Europe/Berlin', "placed_local")) <> "placed_local" THEN 1 END),  -- as skipped
    count(CASE WHEN (timezone('Europe/Berlin', ("placed_local" - INTERVAL '24 hours')) + INTERVAL '24 hours') < timezone('Europe/Berlin', "placed_local") AND timezone('Europe/Berlin', (timezone('Europe/Berlin', ("placed_local" - INTERVAL '24 hours')) + INTERVAL '24 hours')) = "placed_local" THEN 1 END)  -- as repeated
FROM "raw"."orders_v1";

INSERT INTO "conformed"."orders__backfill"
SELECT
    '2.0.0',
    count(*),
    0,  -- as skipped
    0  -- as repeated
FROM "raw"."orders_v2";

INSERT INTO "conformed"."orders" ("id", "cents", "placed_local", "euros", "placed_at", "schema_version")
SELECT
    "id",
    "cents",
    "placed_local",
    CAST(CAST("cents" AS DECIMAL(38, 0)) * 0.01 AS DECIMAL(18, 2)),  -- as euros: cents to EUR
    timezone('Europe/Berlin', "placed_local"),  -- as placed_at: Europe/Berlin time to an instant
    1
FROM "raw"."orders_v1";

INSERT INTO "conformed"."orders" ("id", "cents", "placed_local", "euros", "placed_at", "schema_version")
SELECT
    "id",
    NULL,  -- as cents: not in this version
    NULL,  -- as placed_local: not in this version
    "euros",
    "placed_at",
    2
FROM "raw"."orders_v2";

-- dpone-impact: validate
-- Raw rows may still arrive, so each version has between its counts before and after.
SELECT 'the rows and keys of 1.0.0 do not add up' AS problem, count(*) AS found
FROM (
    SELECT count(*) AS row_count, count(DISTINCT ("id", "schema_version")) AS key_count
    FROM "conformed"."orders" WHERE ("id", "schema_version") IN (SELECT "id", 1 FROM "raw"."orders_v1")
) AS loaded
WHERE key_count <> row_count
    OR row_count < (SELECT sum(raw_rows) FROM "conformed"."orders__backfill" WHERE version IN ('1.0.0'))
    OR row_count > (SELECT count(*) FROM "raw"."orders_v1") HAVING count(*) > 0
UNION ALL
SELECT 'the rows and keys of 2.0.0 do not add up' AS problem, count(*) AS found
FROM (
    SELECT count(*) AS row_count, count(DISTINCT ("id", "schema_version")) AS key_count
    FROM "conformed"."orders" WHERE ("id", "schema_version") IN (SELECT "id", 2 FROM "raw"."orders_v2")
) AS loaded
WHERE key_count <> row_count
    OR row_count < (SELECT sum(raw_rows) FROM "conformed"."orders__backfill" WHERE version IN ('2.0.0'))
    OR row_count > (SELECT count(*) FROM "raw"."orders_v2") HAVING count(*) > 0;

-- dpone-impact: rollback
DROP TABLE IF EXISTS "conformed"."orders";
DROP TABLE IF EXISTS "conformed"."orders__backfill";
