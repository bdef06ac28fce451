"""`MLPClassifier` and `MLPRegressor`: scikit-learn's estimators, trained through `nn`."""
