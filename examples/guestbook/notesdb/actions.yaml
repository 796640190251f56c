rotate-password:
  description: Makes a new password, which the clients then take up.
