options:
  orders:
    type: int
    default: 100
    description: How many orders to make up.
