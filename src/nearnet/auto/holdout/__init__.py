"""Holding rows out for `train`: `trials` scores the splits that `memory` or `folder` makes."""
