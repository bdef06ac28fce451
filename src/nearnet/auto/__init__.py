"""The four workflows: train, predict, evaluate and sweep."""
