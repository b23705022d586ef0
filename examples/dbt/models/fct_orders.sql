{{ config(materialized='incremental', unique_key='id') }}

select orders.id, orders.amount, orders.day, customers.email
from {{ ref('paid_orders') }} as orders
join {{ ref('stg_customers') }} as customers on orders.customer_id = customers.id
{% if is_incremental() %}
where orders.day >= (select max(day) from {{ this }})
{% endif %}
