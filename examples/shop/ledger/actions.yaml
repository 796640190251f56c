backup:
  description: Compresses the orders, and proves that the backup restores.
  params:
    parts:
      type: integer
      default: 1
      minimum: 1
      maximum: 20
      description: How many files to split the backup into.
