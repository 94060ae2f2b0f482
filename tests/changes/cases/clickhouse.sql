--= add_column
ALTER TABLE shop.orders ON CLUSTER '{cluster}' ADD COLUMN settings Map(String, String) AFTER id SETTINGS alter_sync = 2, mutations_sync = 2
--= add_column drop_column
ALTER TABLE shop.orders ADD COLUMN settings String, DROP COLUMN note
--= add_column delete_rows
ALTER TABLE shop.orders ADD COLUMN x String DEFAULT settings, DELETE WHERE 1
--= add_column
ALTER TABLE shop.orders ADD COLUMN cents Int64 MATERIALIZED amount * 100; ALTER TABLE shop.orders MATERIALIZE COLUMN cents
--= add_column
ALTER TABLE shop.orders ADD COLUMN client_id Int64; ALTER TABLE shop.orders UPDATE client_id = customer_id WHERE 1
--= add_column overwrite_column
ALTER TABLE shop.orders ADD COLUMN IF NOT EXISTS client_id Int64; ALTER TABLE shop.orders UPDATE client_id = customer_id WHERE 1
--= add_column companion_column
ALTER TABLE shop.orders ADD COLUMN `__dpone__nc__amount` Nullable(String)
--=
ALTER TABLE shop.orders ADD COLUMN tmp UInt8; ALTER TABLE shop.orders DROP COLUMN tmp
--= drop_column
ALTER TABLE shop.orders DROP COLUMN index
--= drop_column change_type
ALTER TABLE shop.orders DROP COLUMN items.price
--= drop_column
# DROP TABLE isn't run here
ALTER TABLE shop.orders /* a /* nested */ comment; */ DROP COLUMN IF EXISTS `it\`s`
--= overwrite_column
ALTER TABLE shop.orders CLEAR COLUMN IF EXISTS note IN PARTITION 202401
--= overwrite_column
ALTER TABLE shop.orders MATERIALIZE COLUMN note
--= overwrite_column
UPDATE shop.orders SET note = '' WHERE id = 1
--= overwrite_column drop_column
ALTER TABLE shop.orders UPDATE note = if(id > 1, 'a', 'b'), status = 'x' WHERE 1, DROP COLUMN amount
--= tune_table
ALTER TABLE shop.orders CLEAR INDEX by_status IN PARTITION 202401, DROP PROJECTION IF EXISTS p, COMMENT COLUMN note 'DROP COLUMN'
--= tune_table
ALTER TABLE shop.orders MODIFY TTL day + INTERVAL 1 MONTH TO VOLUME 'cold', day + INTERVAL 1 YEAR RECOMPRESS CODEC(ZSTD(9))
--= expire_rows
ALTER TABLE shop.orders MODIFY TTL day + INTERVAL 1 MONTH TO DISK 'cold', day + INTERVAL 1 YEAR DELETE WHERE status = 'void'
--= expire_rows
ALTER TABLE shop.orders MODIFY TTL day + INTERVAL 1 YEAR GROUP BY id, status SET amount = sum(amount)
--= expire_rows
ALTER TABLE shop.orders MATERIALIZE TTL
--= expire_column
ALTER TABLE shop.orders MODIFY COLUMN note TTL day + INTERVAL 1 DAY
--= tune_column
ALTER TABLE shop.orders MODIFY COLUMN note REMOVE TTL, MODIFY COLUMN status MODIFY SETTING max_compress_block_size = 1, min_compress_block_size = 1
--= set_default reread_column
ALTER TABLE shop.orders MODIFY COLUMN status DEFAULT 'new'
--= move_column
ALTER TABLE shop.orders MODIFY COLUMN note DEFAULT NULL AFTER id
--= compute_column overwrite_column reread_column
ALTER TABLE shop.orders MODIFY COLUMN note ALIAS toString(id)
--= change_type reread_column
ALTER TABLE shop.orders MODIFY COLUMN IF EXISTS status Enum8('new' = 1, 'paid' = 2) CODEC(ZSTD)
--= tune_table drop_partition
ALTER TABLE shop.orders DROP PART 'all_1_1_0', MODIFY SETTING a = 1, b = 2
--= tune_table
ALTER TABLE shop.orders RESET SETTING a, b; ALTER TABLE shop.orders FREEZE PARTITION 1 WITH NAME 'x'; ALTER TABLE shop.orders MOVE PARTITION 1 TO DISK 'cold'
--= drop_partition
ALTER TABLE shop.orders DROP DETACHED PARTITION ALL SETTINGS allow_drop_detached = 1
--= detach_partition
ALTER TABLE shop.orders DETACH PARTITION tuple(2024, 1)
--= detach_partition attach_partition drop_table
CREATE TABLE shop.bin AS shop.orders; ALTER TABLE shop.orders MOVE PARTITION 1 TO TABLE shop.bin; DROP TABLE shop.bin
--= change_layout
ALTER TABLE shop.orders MODIFY SAMPLE BY id
--= drop_constraint
ALTER TABLE shop.orders DROP CONSTRAINT IF EXISTS positive
--= tune_table
OPTIMIZE TABLE shop.orders PARTITION 1 FINAL
--= delete_rows
OPTIMIZE TABLE shop.orders FINAL DEDUPLICATE BY id
--= detach_table
DETACH TABLE shop.orders PERMANENTLY
--= drop_table
DROP TABLE IF EXISTS shop.a, shop.b ON CLUSTER main SYNC SETTINGS max_table_size_to_drop = 0
--= drop_view
DROP DICTIONARY shop.countries
--= truncate_table
TRUNCATE DATABASE IF EXISTS shop
--= truncate_table
TRUNCATE TABLE IF EXISTS shop.orders ON CLUSTER main SYNC
--= tune_object
SYSTEM RELOAD DICTIONARY shop.countries; SYSTEM DROP MARK CACHE; SYSTEM FLUSH LOGS
--= unknown_statement
SYSTEM DROP REPLICA 'r1' FROM TABLE shop.orders
--= unknown_statement
INSERT INTO FUNCTION remote('127.0.0.1', shop.orders) VALUES (1)
--= unknown_statement
SET dialect = 'prql'
--= unknown_statement
DROP TABLE {name:Identifier}
--= restrict_access
CREATE ROW POLICY eu ON shop.orders FOR SELECT USING status = 'paid' TO ALL
--= restrict_access
REVOKE SELECT ON shop.* FROM analyst
--= create_object
GRANT SELECT, DROP TABLE, ALTER DELETE ON shop.* TO analyst
--= insert_rows
INSERT INTO shop.orders (id, note) VALUES (1, 'a; DROP TABLE shop.orders'), (2, $$it's$$)
--= create_table overwrite_rows
CREATE MATERIALIZED VIEW shop.mv REFRESH EVERY 1 HOUR TO shop.totals AS SELECT 1 AS n
--= create_table overwrite_rows
CREATE MATERIALIZED VIEW shop.mv TO shop.totals AS SELECT 1 AS n; ALTER TABLE shop.mv DELETE WHERE 1
--= create_table overwrite_rows
CREATE TABLE shop.d AS shop.orders ENGINE = Distributed(main, shop, orders); TRUNCATE TABLE shop.d
--= cutover
CREATE TABLE shop.next AS shop.orders; INSERT INTO shop.next SELECT * FROM shop.orders; EXCHANGE TABLES shop.orders AND shop.next
--= cutover
CREATE TABLE shop.next AS shop.orders; INSERT INTO shop.next SELECT * FROM shop.orders; EXCHANGE TABLES shop.next AND shop.orders ON CLUSTER main
--= cutover rebuild_table
CREATE TABLE shop.next AS shop.orders; EXCHANGE TABLES shop.orders AND shop.next
--= cutover drop_column drop_retired_table
CREATE TABLE shop.next AS shop.orders; ALTER TABLE shop.next DROP COLUMN note; EXCHANGE TABLES shop.orders AND shop.next; DROP TABLE shop.next
--= cutover change_layout expire_rows
CREATE TABLE shop.next AS shop.orders ENGINE = MergeTree ORDER BY id TTL day + INTERVAL 1 DAY; RENAME TABLE shop.orders TO shop.old, shop.next TO shop.orders
--= cutover
RENAME TABLE shop.a TO shop.tmp, shop.b TO shop.a, shop.tmp TO shop.b
--= cutover truncate_table
EXCHANGE TABLES shop.orders AND shop.next; TRUNCATE TABLE shop.next
--=
RENAME TABLE shop.orders TO shop.tmp; RENAME TABLE shop.tmp TO shop.orders
--= rename_table
RENAME TABLE shop.Orders TO shop.orders
--= drop_table rename_table cutover
DROP TABLE IF EXISTS shop.backup; RENAME TABLE shop.orders TO shop.backup
--= create_table
CREATE TABLE shop.a (id Int8) ENGINE = Memory; CREATE TABLE shop.b AS shop.a; EXCHANGE TABLES shop.a AND shop.b; RENAME TABLE shop.a TO shop.c
--= create_table drop_table
CREATE TABLE shop.Orders (id Int8) ENGINE = Memory; DROP TABLE shop.orders
--= create_table drop_table
USE scratch; CREATE TABLE orders (id Int8) ENGINE = Memory; USE shop; DROP TABLE orders
--= rename_table
CREATE TEMPORARY TABLE orders (id Int8); RENAME TABLE orders TO gone
--=
CREATE DATABASE scratch; CREATE OR REPLACE TABLE scratch.t (id Int8) ENGINE = Memory; DROP DATABASE scratch
--= rename_table drop_table
CREATE DATABASE bin; RENAME TABLE shop.orders TO bin.orders; DROP DATABASE bin
--= replace_view
CREATE OR REPLACE DICTIONARY shop.countries (id UInt64) PRIMARY KEY id SOURCE(NULL()) LAYOUT(FLAT()) LIFETIME(0)
--=
EXPLAIN AST ALTER TABLE shop.orders DELETE WHERE 1; SHOW CREATE TABLE shop.orders; CHECK TABLE shop.orders; SELECT throwIf(count() = 0) FROM shop.orders
--= add_column
ALTER TABLE shop.orders ADD COLUMN currency String DEFAULT 'USD'; ALTER TABLE shop.orders MODIFY COLUMN currency DEFAULT 'EUR'
--= add_column add_constraint
ALTER TABLE shop.orders ADD COLUMN units UInt8; ALTER TABLE shop.orders ADD CONSTRAINT some CHECK units > 0
--= delete_rows
CREATE TEMPORARY TABLE orders (id Int8); INSERT INTO orders VALUES (1); DELETE FROM orders WHERE 1
--= create_object drop_table
CREATE DATABASE mirror ENGINE = SQLite('shop.db'); DROP TABLE IF EXISTS mirror.orders
--= write_file
SELECT * FROM shop.orders INTO OUTFILE 'orders.csv' TRUNCATE
--= write_file insert_rows
INSERT INTO shop.export SETTINGS engine_file_truncate_on_insert = 1 VALUES (1)
