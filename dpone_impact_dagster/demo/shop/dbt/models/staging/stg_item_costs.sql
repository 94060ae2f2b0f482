select order_id, product_id, quantity * unit_cost as cost
from {{ source('raw', 'order_items') }}
