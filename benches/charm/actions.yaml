identify:
  description: Gives its own task's id, which shows that it ran.
