name: shop
version: "1.0"
profile: shop

flags:
  send_anonymous_usage_stats: false

# Stands in for the loader that fills the sources.
on-run-start: "{{ load_raw() }}"

models:
  shop:
    +materialized: table
