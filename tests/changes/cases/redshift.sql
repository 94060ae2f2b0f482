--= change_layout
ALTER TABLE shop.orders ALTER SORTKEY (day, id)
--= tune_table tune_column
ALTER TABLE shop.orders ALTER DISTSTYLE EVEN; ALTER TABLE shop.orders ALTER COLUMN note ENCODE ZSTD
--= truncate_table attach_partition
ALTER TABLE shop.history APPEND FROM shop.orders
