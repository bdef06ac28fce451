"""Scores as the HTML report, and as tables for the terminal."""
