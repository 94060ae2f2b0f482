--= drop_column
ALTER TABLE Shop."ORDERS" DROP COLUMN IF EXISTS Note CASCADE
--= drop_column change_type
ALTER TABLE shop.orders DROP COLUMN address.city
--= change_type
ALTER TABLE shop.orders ALTER amount SET DATA TYPE STRUCT(a INTEGER, b VARCHAR[])
--= change_type overwrite_column
ALTER TABLE shop.orders ALTER amount TYPE USING amount * 100
--= add_constraint
ALTER TABLE shop.orders ADD PRIMARY KEY (id); CREATE UNIQUE INDEX one ON shop.orders (lower(note))
--= insert_rows overwrite_rows
INSERT OR REPLACE INTO shop.orders BY NAME SELECT 1 AS id
--= insert_rows overwrite_column
INSERT INTO shop.orders VALUES (1) ON CONFLICT DO UPDATE SET amount = excluded.amount WHERE amount < 0
--= insert_rows
INSERT OR IGNORE INTO shop.orders FROM read_csv('orders.csv', columns = {'id': 'INT'})
--= insert_rows overwrite_rows
MERGE INTO shop.orders USING (SELECT 1 AS id) USING (id) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT
--= drop_column replace_table
CREATE OR REPLACE TABLE shop.orders AS SELECT * EXCLUDE note FROM shop.orders
--= create_table
CREATE TABLE shop.Copy AS FROM shop.orders; CREATE OR REPLACE TABLE shop."copy" AS SELECT 1 AS id; DELETE FROM SHOP.COPY
--= drop_table
DROP TABLE IF EXISTS shop.tmp; CREATE TABLE shop.tmp (id INT); DROP TABLE shop.tmp
--= drop_table cutover drop_column
CREATE TABLE shop.next AS SELECT * EXCLUDE (note) FROM shop.orders; DROP TABLE shop.orders; ALTER TABLE shop.next RENAME TO orders
--= create_table truncate_table
SET schema = 'scratch'; CREATE TABLE orders (id INT); SET search_path = 'shop,main'; TRUNCATE orders
--=
USE shop; CREATE TABLE tmp (id INT); DROP TABLE shop.tmp
--= drop_table
DROP SCHEMA IF EXISTS shop CASCADE; CREATE SCHEMA shop
--= create_object
CREATE MACRO net(x) AS x * 0.8; CREATE OR REPLACE TEMP MACRO one() AS 1; CREATE TYPE mood AS ENUM ('ok')
--= drop_object
DROP MACRO TABLE IF EXISTS shop.recent
--= tune_object
INSTALL json; LOAD json; PRAGMA threads = 2; ATTACH 'other.db' AS other (READ_ONLY); FORCE CHECKPOINT; DETACH other
--=
FROM shop.orders; SUMMARIZE shop.orders; PIVOT shop.orders ON status USING sum(amount)
--= write_file
EXPORT DATABASE 'backup'
--= write_file
COPY (FROM shop.orders) TO 'orders.parquet'
--= unknown_statement
SUMMARIZE FROM dbgen(sf = 1, overwrite = true)
--= unknown_statement
IMPORT DATABASE 'backup'
--= unknown_statement
COPY FROM DATABASE other TO memory
--= unknown_statement
SELECT * FROM postgres_execute('pg', 'DROP TABLE orders')
--= rename_table
ALTER TABLE orders RENAME TO tmp; CREATE TEMP TABLE tmp (id INT); ALTER TABLE tmp RENAME TO orders
