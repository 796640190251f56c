name: ledger
summary: A faulty release of the ledger.
description: Fails its config-changed hook, to show what a failed upgrade looks like.
provides:
  orders:
    interface: orders
