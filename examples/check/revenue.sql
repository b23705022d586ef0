create table marts.revenue as
select orders.placed_at::date as day, products.category, sum(orders.net_amount * rates.rate)::numeric(14, 2) as euros
from staging.orders
join raw.products on products.id = orders.product_id
join raw.rates on rates.currency = orders.currency
group by 1, 2;
