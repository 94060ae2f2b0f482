select o.ordered_on, p.method, sum(p.amount_in_dollars) as received
from {{ ref('stg_payments') }} as p
join {{ ref('stg_orders') }} as o using (order_id)
group by o.ordered_on, p.method
