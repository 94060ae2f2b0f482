-- The cost now includes freight, and the name should say so.
ALTER TABLE raw.order_items RENAME COLUMN unit_cost TO landed_cost;
