select channel, date_trunc('month', ordered_on) as month, sum(revenue) as revenue
from {{ ref('orders') }}
group by all
