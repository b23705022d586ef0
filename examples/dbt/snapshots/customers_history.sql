{% snapshot customers_history %}
{{ config(schema='history', unique_key='id', strategy='check', check_cols=['country_code']) }}

select id, country_code from {{ ref('stg_customers') }}
{% endsnapshot %}
