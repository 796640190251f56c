description: An overlay that gives the ledger a faulty charm, so that the upgrade fails.
applications:
  ledger:
    charm: ./broken-ledger
