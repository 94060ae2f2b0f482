--= add_column tune_table
ALTER TABLE `orders` ADD COLUMN a INT UNSIGNED NOT NULL DEFAULT 0 AFTER id, ADD KEY by_a (a), ALGORITHM=INPLACE, LOCK=NONE
--= change_type set_not_null rename_column
ALTER TABLE orders CHANGE COLUMN amount total DECIMAL(10, 2) NOT NULL
--= change_type
ALTER TABLE orders CHANGE note Note TEXT
--= change_type move_column
ALTER TABLE orders MODIFY note VARCHAR(10) CHARACTER SET utf8mb4 FIRST
--= add_constraint
ALTER TABLE orders ADD UNIQUE KEY one (note(10)), ADD CONSTRAINT FOREIGN KEY (customer_id) REFERENCES customers (id)
--= drop_constraint tune_object drop_column
ALTER TABLE orders DROP PRIMARY KEY, DROP INDEX by_a, DROP note
--= tune_table drop_table
ALTER TABLE orders COMMENT = 'it\'s'; DROP TABLE old # it's gone
--= insert_rows drop_table
INSERT INTO log VALUES ("a \" b", 1--1); DROP TABLE old
--= rename_table
ALTER TABLE orders RENAME sales
--= retire_name cutover
RENAME TABLE orders TO old, next TO orders
--= insert_rows overwrite_rows
REPLACE INTO orders (id) VALUES (1)
--= insert_rows overwrite_column
INSERT INTO orders (id) VALUES (1) ON DUPLICATE KEY UPDATE amount = VALUES(amount)
--= overwrite_rows
UPDATE orders o JOIN customers c ON c.id = o.customer_id SET c.name = ''
--= create_table delete_rows
CREATE TABLE o (id INT, KEY (id)) ENGINE=InnoDB; DELETE o FROM orders o JOIN customers c USING (id)
--= drop_partition
ALTER TABLE orders TRUNCATE PARTITION p2020
--= replace_view
CREATE OR REPLACE ALGORITHM=MERGE DEFINER=`app`@`%` SQL SECURITY INVOKER VIEW daily AS SELECT 1
--= replace_view
ALTER VIEW daily AS SELECT 2
--= unknown_statement
/*!50001 DROP TABLE orders */
--= unknown_statement
SET @sql = 'DROP TABLE orders'; PREPARE s FROM @sql; EXECUTE s
