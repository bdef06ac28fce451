"""`TableClassifier`: encode a table, fit both models, blend and explain."""
