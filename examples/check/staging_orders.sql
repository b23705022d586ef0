create table staging.orders as
select id, customer_id, product_id, amount as net_amount, currency, placed_at
from raw.orders
where status = 'paid';
