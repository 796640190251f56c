options:
  fail-in:
    type: string
    description: A hook that fails.
  failures:
    type: int
    default: 1000
    description: How many times it fails.
  on-start:
    type: string
    description: A shell script for the start hook, instead of going active.
