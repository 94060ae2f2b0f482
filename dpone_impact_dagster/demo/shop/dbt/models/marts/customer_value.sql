select c.customer_id, c.country, count(o.order_id) as orders, sum(o.revenue) as lifetime_value
from {{ ref('stg_customers') }} as c
left join {{ ref('orders') }} as o using (customer_id)
group by c.customer_id, c.country
