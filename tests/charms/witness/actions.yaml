report:
  description: Log the edition, and give back what the unit has seen.
