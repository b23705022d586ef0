# streamlineage harvest manual examples/manual.yaml --dry-run
version: 1

# Short names, so that a namespace is spelled once.
namespaces:
  shop: postgres://shop-db.example.com:5432
  sheets: https://sheets.example.com/finance

datasets:
  shop/shop.public.customers:
    definition: One row for each person who has opened an account.
    owner: team:shop
    steward: team:privacy
    classification: confidential
    terms: [Customer]
    status: certified
    status_note: Checked against billing every quarter.
    access: "Ask in #data-access for the role shop_reader."
    columns:
      id: Never reused, even after an account is closed.
      email:
        definition: Where receipts go.
        classification: pii
        terms: [Contact details]

  shop/shop.public.customers_2019:
    status: deprecated
    status_note: Use shop.public.customers.

  sheets/top-customers:
    type: spreadsheet
    owner: team:finance

jobs:
  finance/monthly-export:
    definition: Pasted into the spreadsheet on the first working day of the month.
    owner: team:finance
    reads:
      - shop/shop.public.customers
      - shop/shop.public.orders
    writes: sheets/top-customers
    column_lineage:
      sheets/top-customers:
        contact: {from: shop/shop.public.customers, column: email, how: identity}
        revenue: {from: shop/shop.public.orders, column: total, how: aggregation}
        "*": {from: shop/shop.public.orders, column: status, how: filter}

  finance/board-report:
    type: dashboard
    owner: team:finance
    reads: sheets/top-customers
