select payment_id, order_id, method, amount / 100 as amount_in_dollars
from {{ source('raw', 'payments') }}
