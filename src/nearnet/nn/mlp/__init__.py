"""The parts of `MLPClassifier` that give `nn` the behaviour of scikit-learn's estimator."""
