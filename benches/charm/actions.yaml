identify:
  description: Gives its own task's id, which shows that it ran.
churn:
  description: Changes its status twice a second, until its machine has the file /tmp/calm.
