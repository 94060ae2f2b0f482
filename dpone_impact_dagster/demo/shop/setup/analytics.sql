CREATE DATABASE analytics;

CREATE TABLE analytics.orders (
    order_id Int64,
    customer_id Int64,
    amount Decimal(18, 2),
    status String
) ENGINE = MergeTree ORDER BY order_id;

INSERT INTO analytics.orders
SELECT number, 1 + number * 7 % 60, 20 + number % 90, if(number % 17 = 0, 'refunded', 'paid')
FROM numbers(1, 300);
