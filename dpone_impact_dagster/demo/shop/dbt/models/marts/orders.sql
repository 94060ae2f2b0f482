select o.order_id, o.customer_id, o.channel, o.ordered_on, sum(i.revenue) as revenue
from {{ ref('stg_orders') }} as o
join {{ ref('stg_order_items') }} as i using (order_id)
where o.status = 'paid'
group by all
