options:
  change:
    type: int
    default: 0
    description: The number of a change, which the status gives once it has been applied.
