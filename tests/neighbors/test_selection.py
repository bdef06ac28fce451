import numpy as np
import pytest
from sklearn import metrics

from nearnet import KNeighborsClassifier, KNeighborsClassifierCV

SCORES = {
    None: lambda y, model: metrics.accuracy_score(y, model.predict(None)),
    "f1_macro": lambda y, model: metrics.f1_score(y, model.predict(None), average="macro"),
    "roc_auc": lambda y, model: metrics.roc_auc_score(y, model.predict_proba(None)[:, 1]),
}


@pytest.mark.parametrize("scoring", SCORES)
def test_picks_what_trying_each_choice_would(scoring):
    random = np.random.default_rng(0)
    X = random.permutation(np.indices((5, 5, 5)).reshape(3, -1).T)[:120]
    y = np.where(X.sum(axis=1) + 2 * random.normal(size=120) > 6, "high", "low")
    search = KNeighborsClassifierCV([1, 4, 15, 500], scoring=scoring).fit(X, y)
    models = [
        KNeighborsClassifier(k, weights=weights).fit(X, y)
        for weights in ("uniform", "distance")
        for k in (1, 4, 15)
    ]
    scores = [SCORES[scoring](y, model) for model in models]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], scores)
    best = models[np.argmax(scores)]
    assert search.best_params_ == {"n_neighbors": best.n_neighbors, "weights": best.weights}
    np.testing.assert_array_equal(search.predict_proba(X + 0.2), best.predict_proba(X + 0.2))


def test_an_unknown_weighting_is_refused():
    with pytest.raises(ValueError, match="weights"):
        KNeighborsClassifierCV(weights=["uniform", "near"]).fit([[0], [1]], [0, 1])
