name: storefront
summary: Stays blocked until it has a ledger.
description: Shows a workload whose readiness depends on a relation.
requires:
  ledger:
    interface: orders
