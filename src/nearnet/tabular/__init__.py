"""The estimators that take a raw table: encode it, fit both models and blend them."""
