select p.product_name, p.category, sum(i.revenue - c.cost) as profit
from {{ ref('stg_products') }} as p
join {{ ref('stg_order_items') }} as i using (product_id)
join {{ ref('stg_item_costs') }} as c using (order_id, product_id)
group by p.product_name, p.category
