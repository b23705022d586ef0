select day, sum(amount) as revenue, count(id) as orders from {{ ref('fct_orders') }} group by day
