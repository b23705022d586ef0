{{ config(enabled=false) }}

select email from {{ ref('stg_customers') }}
