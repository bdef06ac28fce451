import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as scalers
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from nearnet import KNeighborsClassifier, save
from nearnet.base.errors import NearnetError

X = np.random.default_rng(0).lognormal(size=(60, 3)) * [1, 100, 0.01]
FRAME, CODES = pd.DataFrame(X, columns=list("abc")), np.arange(60) % 3
STEPS = [
    [scalers.StandardScaler()],
    [scalers.StandardScaler(with_mean=False, with_std=False), "passthrough"],
    [scalers.MinMaxScaler((-1, 2), clip=True)],
    [None, scalers.MaxAbsScaler()],
    [scalers.RobustScaler(), scalers.Normalizer("l1")],
    [scalers.PowerTransformer()],
    [scalers.QuantileTransformer(n_quantiles=9, random_state=np.random.RandomState(0))],
    [],
]


@pytest.mark.parametrize("output", [None, "pandas"])
@pytest.mark.parametrize(
    "steps", STEPS, ids=lambda steps: "+".join(type(step).__name__ for step in steps)
)
def test_a_pipeline_comes_back_whole(reopened, steps, output):
    model = make_pipeline(*steps, KNeighborsClassifier(weights="distance"))
    model.set_output(transform=output).fit(FRAME[:40], CODES[:40])
    back = reopened(model)
    assert list(back.named_steps) == list(model.named_steps)
    np.testing.assert_equal(back.predict_proba(FRAME), model.predict_proba(FRAME))


def test_a_scaler_learns_on_as_if_never_saved(reopened):
    model = make_pipeline(scalers.StandardScaler(), KNeighborsClassifier()).fit(X, CODES)
    back = reopened(model)
    np.testing.assert_equal(vars(back[0].partial_fit(-X)), vars(model[0].partial_fit(-X)))


class StandardScaler(scalers.StandardScaler):
    pass


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (PCA().fit(X), r"step 'pca' \(PCA\)"),
        (StandardScaler().fit(X), "step 'standardscaler'"),
        (scalers.MinMaxScaler(), "MinMaxScaler is not fitted"),
    ],
)
def test_other_steps_are_refused_by_name(tmp_path, step, message):
    with pytest.raises(NearnetError, match=message):
        save(make_pipeline(step, KNeighborsClassifier().fit(X, CODES)), tmp_path / "file")
