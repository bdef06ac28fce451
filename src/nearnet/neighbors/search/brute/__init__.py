"""Brute force: scans that give every row a distance, and keep the smallest."""
