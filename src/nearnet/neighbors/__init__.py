"""Exact k-nearest neighbours: search, vote and sweep."""
