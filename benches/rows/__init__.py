"""The measurements. Each takes a `Run`, and gives lines of the table."""
