--= add_column
ALTER TABLE db.shop.orders ADD COLUMN a NUMBER(38, 0), b VARCHAR COMMENT 'it\'s; DROP TABLE x'
--= add_column add_required_column
ALTER TABLE orders ADD (a INT, b INT NOT NULL)
--= drop_column
ALTER TABLE IF EXISTS db..orders DROP COLUMN a, "b"
--= drop_not_null change_type tune_column
ALTER TABLE orders ALTER (a DROP NOT NULL, COLUMN b SET DATA TYPE VARCHAR(50), c COMMENT 'x')
--= change_type set_not_null
ALTER TABLE orders MODIFY COLUMN a VARCHAR(50), COLUMN b NOT NULL
--= mask_column
ALTER TABLE orders MODIFY COLUMN email SET MASKING POLICY hide
--= restrict_access
ALTER TABLE orders ADD ROW ACCESS POLICY eu ON (region)
--= cutover
ALTER TABLE shop.orders SWAP WITH shop.orders_next
--= cutover
ALTER SCHEMA shop SWAP WITH shop_next
--= cutover change_type drop_retired_table
CREATE TRANSIENT TABLE next CLONE orders; ALTER TABLE next ALTER a TYPE FLOAT; ALTER TABLE orders SWAP WITH "NEXT"; DROP TABLE next
--= create_table drop_table
CREATE TABLE "tmp" (id INT); DROP TABLE tmp
--= replace_table
CREATE OR REPLACE TABLE orders COPY GRANTS AS SELECT 1 AS id
--= replace_table
CREATE OR ALTER TABLE orders (id INT)
--= replace_table
CREATE OR REPLACE SCHEMA shop CLONE shop_backup
--= replace_view
CREATE OR REPLACE SECURE VIEW daily COMMENT = 'x' AS SELECT 1
--= create_table
CREATE DYNAMIC TABLE totals TARGET_LAG = '1 hour' WAREHOUSE = small AS SELECT sum(v:amount::number) FROM orders
--= overwrite_rows insert_rows
INSERT OVERWRITE INTO orders SELECT * FROM fresh
--= insert_rows
COPY INTO orders FROM @landing FILE_FORMAT = (TYPE = CSV); COPY INTO @landing FROM orders
--= expire_rows
ALTER TABLE orders SET COMMENT = 'x' DATA_RETENTION_TIME_IN_DAYS = 0
--= tune_table
ALTER TABLE orders SET CHANGE_TRACKING = TRUE, COMMENT = 'x'; ALTER TABLE orders SET TAG owner = 'finance'; ALTER TABLE orders UNSET COMMENT
--= change_layout
ALTER TABLE orders CLUSTER BY (day, id)
--= rename_table
USE ROLE loader; USE DATABASE db; USE SCHEMA shop; ALTER SESSION SET TIMEZONE = 'UTC'; ALTER TABLE orders RENAME TO archive.orders
--= drop_table
// isn't kept
DROP DATABASE db
--= unknown_statement
DROP TABLE IDENTIFIER($name)
--= unknown_statement
EXECUTE IMMEDIATE $$ DROP TABLE orders $$
--= unknown_statement
CREATE TASK purge SCHEDULE = '5 minute' AS DELETE FROM orders
