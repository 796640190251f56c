metrics:
  users: {type: gauge, description: How many users there are.}
