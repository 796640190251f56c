metrics:
  requests: {type: gauge, description: Always 7.}
