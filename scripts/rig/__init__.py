"""Runs ready Juju programs against mocks of LXD and Charmhub. See docs/developing/testing.md."""
