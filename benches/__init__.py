"""Measures charmline beside its peers. `scripts/bench` runs it."""
