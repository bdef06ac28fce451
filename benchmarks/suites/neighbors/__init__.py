"""Suites on the neighbours."""
