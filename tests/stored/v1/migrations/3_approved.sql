ALTER TABLE shop.customers DROP COLUMN email;
