create table marts.customer_activity as
select orders.customer_id, customers.email, count(orders.id) as orders, max(orders.placed_at) as last_order_at
from staging.orders
join raw.customers on customers.id = orders.customer_id
group by 1, 2;
