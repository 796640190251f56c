description: An overlay for a busier shop.
applications:
  ledger:
    options:
      orders: 90000
  storefront:
    num_units: 2
