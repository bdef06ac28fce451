"""Splits, scores, and plots from arrays."""
