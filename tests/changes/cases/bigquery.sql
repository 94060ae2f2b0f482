--= add_column
ALTER TABLE `my-project.shop.orders` ADD COLUMN a STRUCT<x INT64 NOT NULL, y ARRAY<STRING>> OPTIONS (description = "it's; new"), ADD COLUMN b INT64
--= drop_column
ALTER TABLE my-project-1.shop.orders DROP COLUMN IF EXISTS a
--= rename_column
ALTER TABLE shop.orders RENAME COLUMN IF EXISTS a TO b, RENAME COLUMN c TO d
--= change_type tune_column
ALTER TABLE shop.orders ALTER COLUMN a SET DATA TYPE NUMERIC, ALTER COLUMN b SET OPTIONS (description = '''a ' b''')
--= expire_rows
ALTER TABLE shop.orders SET OPTIONS (partition_expiration_days = 30)
--= tune_table
ALTER TABLE shop.orders SET OPTIONS (description = 'expiration = 1', expiration_timestamp = NULL)
--= alter_settings
ALTER TABLE shop.orders SET OPTIONS (require_partition_filter = TRUE)
--= add_constraint
ALTER TABLE shop.orders ADD PRIMARY KEY (id) NOT ENFORCED
--= delete_rows
# it's only the old ones
DELETE shop.orders WHERE day < '2020-01-01'
--= insert_rows overwrite_column delete_rows
MERGE shop.orders o USING shop.fresh f ON o.id = f.id WHEN MATCHED THEN UPDATE SET amount = f.amount WHEN NOT MATCHED BY SOURCE THEN DELETE
--= replace_table
CREATE OR REPLACE TABLE shop.orders PARTITION BY DATE(created_at) CLUSTER BY id AS SELECT * FROM shop.orders
--= create_table
CREATE SNAPSHOT TABLE shop.backup CLONE shop.orders; CREATE TEMP TABLE t AS SELECT 1 AS id; DROP TABLE t
--= overwrite_rows
LOAD DATA OVERWRITE shop.orders FROM FILES (format = 'CSV')
--= drop_table
DROP SCHEMA `my-project`.shop CASCADE
--= unknown_statement
IF TRUE THEN DROP TABLE shop.orders; END IF
