groups:
  - name: finance
    owner: {name: "team:finance", email: finance@example.com}

sources:
  - name: raw
    config:
      meta: {owner: "team:platform"}
    tables:
      - name: orders
      - name: customers
        description: One row for each account.
        columns:
          - name: email
            description: Where receipts are sent.
            config:
              tags: [pii]

models:
  - name: dim_customers
    description: Customers, without their addresses.
    config:
      meta: {owner: "team:growth"}
    columns:
      - name: id
        data_tests: [unique]
  - name: fct_orders
    description: One row for each paid order.
    config:
      group: finance
      tags: [nightly]
  - name: revenue
    latest_version: 2
    config:
      group: finance
    versions:
      - v: 1
      - v: 2

exposures:
  - name: weekly_revenue
    type: dashboard
    description: Revenue by week.
    url: https://bi.example.com/weekly-revenue
    owner: {name: "team:finance"}
    depends_on: ["ref('revenue')"]
  - name: churn
    type: ml
    owner: {email: growth@example.com}
    depends_on: ["ref('dim_customers')", "ref('customers_history')"]
