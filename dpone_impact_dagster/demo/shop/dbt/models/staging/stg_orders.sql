select order_id, customer_id, status, channel, cast(ordered_at as date) as ordered_on
from {{ source('raw', 'orders') }}
