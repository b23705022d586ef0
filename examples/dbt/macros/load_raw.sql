{% macro load_raw() %}
create schema if not exists raw;
create or replace table raw.customers as
from (values (1, 'one@example.com', 'NO'), (2, 'two@example.com', 'PT')) as rows (id, email, country_code);
create or replace table raw.orders as
from (
    values (10, 1, 2500, 'paid', date '2026-01-05'), (11, 2, 900, 'paid', date '2026-01-05'),
        (12, 2, 400, 'open', date '2026-01-06')
) as rows (id, customer_id, cents, status, day);
{% endmacro %}
