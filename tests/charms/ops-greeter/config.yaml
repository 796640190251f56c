options:
  greeting:
    type: string
    default: Hello
    description: The word to greet with. While it is empty, the unit is blocked.
