"""Suites on commands, files and clusters."""
