-- dpone-impact: phase expand
ALTER TABLE shop.orders ADD COLUMN total INT;
UPDATE shop.orders SET total = amount;
-- dpone-impact: phase contract
ALTER TABLE shop.orders DROP COLUMN amount;
