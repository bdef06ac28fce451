"""Input checks, labels, errors and progress, shared by both models."""
