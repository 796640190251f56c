options:
  value:
    type: string
    default: none
    description: Any text.
