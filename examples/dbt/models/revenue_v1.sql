select day, sum(amount) as revenue from {{ ref('fct_orders') }} group by day
