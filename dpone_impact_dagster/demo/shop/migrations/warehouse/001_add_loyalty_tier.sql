-- The loyalty programme starts in spring. Nothing reads the column yet.
ALTER TABLE raw.customers ADD COLUMN loyalty_tier VARCHAR;
