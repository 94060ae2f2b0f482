select order_id, product_id, quantity, quantity * unit_price as revenue
from {{ source('raw', 'order_items') }}
