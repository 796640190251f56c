greet:
  description: Greet somebody.
  params:
    name:
      type: string
      description: Whom to greet. An empty name fails the action.
      default: world
  additionalProperties: false
