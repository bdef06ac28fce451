"""Suites on the network."""
