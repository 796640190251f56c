description: Two small charms that need only a shell, for trying charmline.
applications:
  ledger:
    charm: ./ledger
    num_units: 2
    options:
      orders: 60000
  storefront:
    charm: ./storefront
    num_units: 1
relations:
  - [storefront:ledger, ledger:orders]
