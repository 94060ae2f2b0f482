sources:
  - name: raw
    tables:
      - name: customers
      - name: products
      - name: orders
      - name: order_items
      - name: payments

groups:
  - {name: platform, owner: {name: data-platform}}
  - {name: finance, owner: {name: finance-analytics}}
  - {name: growth, owner: {name: growth-analytics}}

models:
  - {name: orders, config: {group: platform}}
  - {name: order_margins, config: {group: finance}}
  - {name: daily_margin, config: {group: finance}}
  - {name: product_profit, config: {group: finance}}
  - {name: daily_cash, config: {group: finance}}
  - {name: customer_value, config: {group: growth}}
  - {name: channel_sales, config: {group: growth}}

exposures:
  - name: margin_review
    label: Margin review
    type: dashboard
    owner: {name: finance-analytics}
    depends_on: ["ref('daily_margin')", "ref('product_profit')"]
  - name: cash_position
    label: Cash position
    type: dashboard
    owner: {name: finance-analytics}
    depends_on: ["ref('daily_cash')"]
  - name: campaign_results
    label: Campaign results
    type: dashboard
    owner: {name: growth-analytics}
    depends_on: ["ref('channel_sales')", "ref('customer_value')"]
