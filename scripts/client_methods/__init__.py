"""Generates the typed methods of the four clients."""
