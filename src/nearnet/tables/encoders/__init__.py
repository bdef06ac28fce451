"""From typed columns to the features that both models take."""
