select ordered_on, sum(revenue) as revenue, sum(margin) as margin
from {{ ref('order_margins') }}
group by ordered_on
