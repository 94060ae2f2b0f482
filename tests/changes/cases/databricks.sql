--= add_column
ALTER TABLE main.shop.orders ADD COLUMNS (a MAP<STRING, INT> COMMENT "it's", b INT)
--= drop_column
ALTER TABLE shop.orders DROP COLUMNS IF EXISTS (a, b)
--= change_type
ALTER TABLE shop.orders CHANGE COLUMN a TYPE BIGINT
--= overwrite_rows insert_rows
INSERT INTO shop.orders REPLACE WHERE day = '2024-01-01' SELECT * FROM shop.fresh
--= expire_rows
VACUUM shop.orders RETAIN 0 HOURS
--= tune_table
OPTIMIZE shop.orders ZORDER BY (id); ALTER TABLE shop.orders SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')
--= unknown_statement
RESTORE TABLE shop.orders TO VERSION AS OF 3
