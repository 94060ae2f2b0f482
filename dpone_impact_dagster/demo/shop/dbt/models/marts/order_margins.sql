select o.order_id, o.ordered_on, o.revenue, o.revenue - sum(c.cost) as margin
from {{ ref('orders') }} as o
join {{ ref('stg_item_costs') }} as c using (order_id)
group by o.order_id, o.ordered_on, o.revenue
