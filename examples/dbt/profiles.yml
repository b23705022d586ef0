shop:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: "{{ env_var('SHOP_DATABASE', 'shop.duckdb') }}"
    ci:
      type: duckdb
      path: ci.duckdb
      schema: pull_request
