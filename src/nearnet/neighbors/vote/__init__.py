"""From the neighbours that were found to a prediction."""
