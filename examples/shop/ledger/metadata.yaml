name: ledger
summary: Keeps a file of made-up orders.
description: Writes a file of made-up orders, and backs it up on request.
provides:
  orders:
    interface: orders
