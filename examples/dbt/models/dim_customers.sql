select customers.id, md5(customers.email) as email_hash, countries.name as country
from {{ ref('stg_customers') }} as customers
left join {{ ref('countries') }} as countries on customers.country_code = countries.code
