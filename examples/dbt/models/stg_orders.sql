{{ config(materialized='view') }}

select id, customer_id, cents / 100 as amount, status, day from {{ source('raw', 'orders') }}
