CREATE SCHEMA raw;

CREATE TABLE raw.customers AS
SELECT i AS customer_id,
       'customer' || i || '@example.com' AS email,
       ['DE', 'FR', 'NL', 'PL'][1 + i % 4] AS country,
       DATE '2025-01-01' + (i * 3)::INTEGER AS signed_up_on
FROM range(1, 61) AS t (i);

CREATE TABLE raw.products AS
SELECT i AS product_id,
       ['Kettle', 'Teapot', 'Grinder', 'Scale', 'Filter', 'Mug'][i] AS name,
       ['brewing', 'tableware'][1 + (i IN (2, 6))::INTEGER] AS category
FROM range(1, 7) AS t (i);

CREATE TABLE raw.orders AS
SELECT i AS order_id,
       1 + i * 7 % 60 AS customer_id,
       CASE WHEN i % 17 = 0 THEN 'refunded' ELSE 'paid' END AS status,
       ['search', 'newsletter', 'direct'][1 + i % 3] AS channel,
       TIMESTAMP '2026-01-01 09:00:00' + INTERVAL (i * 5) HOUR AS ordered_at
FROM range(1, 301) AS t (i);

CREATE TABLE raw.order_items AS
SELECT order_id,
       1 + (order_id + line) % 6 AS product_id,
       1 + (order_id * line) % 3 AS quantity,
       (8 + 4.5 * product_id)::DECIMAL(10, 2) AS unit_price,
       (3 + 2.25 * product_id)::DECIMAL(10, 2) AS unit_cost
FROM raw.orders, range(1, 3) AS t (line);

CREATE TABLE raw.payments AS
SELECT order_id AS payment_id,
       order_id,
       ['card', 'invoice'][1 + order_id % 2] AS method,
       (100 * sum(quantity * unit_price))::BIGINT AS amount
FROM raw.order_items
GROUP BY order_id;

CREATE TABLE raw.shipments_v1 (order_id BIGINT, shipped_at TIMESTAMP);
INSERT INTO raw.shipments_v1 VALUES (1, '2024-01-15 12:00:00'), (2, '2024-07-15 12:00:00');
CREATE TABLE raw.shipments_v2 (order_id BIGINT, shipped_at TIMESTAMPTZ);
INSERT INTO raw.shipments_v2 VALUES (3, '2024-09-02 08:30:00+00');

CREATE TABLE raw.contacts_v1 (customer_id BIGINT, phone TEXT);
INSERT INTO raw.contacts_v1 VALUES (1, '555-0101'), (2, '555-0102');
CREATE TABLE raw.contacts_v2 (customer_id BIGINT, phones TEXT[]);
INSERT INTO raw.contacts_v2 VALUES (3, ['555-0103', '555-0104']);
