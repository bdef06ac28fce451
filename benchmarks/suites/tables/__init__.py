"""Suites on the models of tables."""
