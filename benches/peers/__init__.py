"""What charmline is compared with."""
