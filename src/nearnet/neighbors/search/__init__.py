"""Exact search: metrics, distances, top-k and brute force."""
