-- Retires shop.customers.email. Written by `dpone-impact conform`.
-- Approve it with `--through-phase expand` now, and the rest after the deprecation window.
-- dpone-impact: engine duckdb

-- dpone-impact: phase expand
ALTER TABLE "shop"."customers" ADD COLUMN "contact" VARCHAR;
UPDATE "shop"."customers"
SET "contact" = "email"
WHERE "contact" IS NULL;

COMMENT ON COLUMN "shop"."customers"."email" IS 'Deprecated: use contact.';

-- dpone-impact: phase catch_up
-- Covers the rows that old writers added during the window.
UPDATE "shop"."customers"
SET "contact" = "email"
WHERE "contact" IS NULL;

-- dpone-impact: validate
SELECT 'email and contact disagree' AS problem, count(*) AS found
FROM "shop"."customers" WHERE "contact" <> "email" HAVING count(*) > 0;

-- dpone-impact: phase contract
ALTER TABLE "shop"."customers" DROP COLUMN "email";
