name: shop
profile: shop
flags:
  send_anonymous_usage_stats: false
models:
  shop:
    staging: {+schema: staging, +materialized: view, +group: platform}
    marts: {+schema: marts, +materialized: table}
    +access: public
