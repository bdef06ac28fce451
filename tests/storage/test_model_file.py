import os
import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier as Theirs
from sklearn.pipeline import make_pipeline

from nearnet import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    MLPClassifier,
    TableClassifier,
    load,
    nn,
    save,
)
from nearnet.auto.training import train
from nearnet.base.errors import NearnetError
from nearnet.storage.building import build
from nearnet.storage.description import flatten, read_description

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(60, 4))
CODES = np.arange(60) % 3
WORDS = np.array(["007", "é\ud800", "<b>"])[CODES]
FRAME = pd.DataFrame(X, columns=list("abcd"))
CASES = {
    "neighbours": (KNeighborsClassifier(3, weights=2.5), X.astype(np.float32), WORDS),
    "named columns": (KNeighborsClassifier(metric="cosine"), FRAME, WORDS.astype(object)),
    "weighted columns": (KNeighborsClassifier(p=np.inf, metric_params={"w": X[0] ** 2}), X, CODES),
    "class weights": (KNeighborsClassifier(class_weight={np.int64(0): 2, 1: 1.0}), X, CODES),
    "sparse": (KNeighborsClassifier(), sparse.csr_matrix(X.round()), CODES == 0),
    "library metric": (
        KNeighborsClassifier(metric="nan_euclidean"),
        np.where(X > 2, np.nan, X),
        CODES,
    ),
    "dates": (KNeighborsClassifier(), X, CODES.astype("datetime64[D]")),
    "two outputs": (KNeighborsClassifier(), X, np.column_stack([CODES, CODES % 2])),
    "tuned": (KNeighborsClassifierCV(range(2, 9, 3), scoring="neg_log_loss"), X, CODES),
    "perceptron": (MLPClassifier((5, 4), max_iter=3, early_stopping=True), FRAME, WORDS),
    "lbfgs": (MLPClassifier(3, solver="lbfgs", max_iter=3), X.astype(np.float32), CODES == 0),
    "multilabel": (MLPClassifier(3, max_iter=3), X, X > 0),
    "table": (TableClassifier(drop={"d"}, threshold=0.3), FRAME, CODES == 0),
}


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_model_comes_back_whole(reopened, case, mmap):
    model, rows, labels = CASES[case]
    back = reopened(model.fit(rows, labels), mmap)
    assert type(back) is type(model)
    np.testing.assert_array_equal(back.predict(rows), model.predict(rows), strict=True)
    np.testing.assert_equal(back.predict_proba(rows), model.predict_proba(rows))
    public = [name for name in vars(model) if not name.startswith("_") and name != "fitted_"]
    for name in public:
        ours, theirs = getattr(back, name), getattr(model, name)
        np.testing.assert_equal(*(x.toarray() if sparse.issparse(x) else x for x in (ours, theirs)))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(back)).predict(rows), back.predict(rows)
    )


@pytest.mark.parametrize(
    "labels",
    [
        pd.qcut(X[:, 0], 3).categories,
        pd.date_range("2020-03-28", periods=3).date,
        pd.date_range("2020-03-28", periods=3, tz="Europe/Oslo"),
        pd.date_range("2020-03-28", periods=3, tz="+05:30").to_pydatetime(),
        pd.interval_range(pd.Timestamp("2020"), periods=3),
    ],
)
def test_labels_that_are_objects_come_back_as_they_were(labels):
    parts = np.array(list(labels), object), {labels[0]: 2}
    cells, weights = build(read_description(flatten(parts)))
    assert ([*map(repr, cells)], weights) == ([*map(repr, labels)], parts[1])


def test_saving_again_gives_the_same_bytes(tmp_path):
    save(TableClassifier(drop={"a", "b", "c"}).fit(FRAME, CODES), first := tmp_path / "first")
    save(load(first), second := tmp_path / "second")
    assert first.read_bytes() == second.read_bytes()


def test_names_given_as_an_index_come_back_as_a_list(reopened):
    model = TableClassifier("knn", drop=FRAME.columns[:2]).fit(FRAME, CODES)
    assert reopened(model).drop == ["a", "b"]


def test_a_metric_set_after_the_fit_is_not_yet_in_force(reopened):
    model = KNeighborsClassifier().fit(X, CODES).set_params(metric="manhattan")
    np.testing.assert_equal(reopened(model).kneighbors(X), model.kneighbors(X))


@pytest.mark.parametrize("mmap", [False, True])
def test_a_perceptron_trains_on_as_if_never_saved(reopened, mmap):
    model = MLPClassifier(5, dropout=0.2, batch_size=16, random_state=np.random.RandomState(0))
    back = reopened(model.partial_fit(X, CODES, classes=[0, 1, 2]), mmap)
    np.testing.assert_equal(back.partial_fit(X, CODES).coefs_, model.partial_fit(X, CODES).coefs_)
    assert back.random_state.random() == model.random_state.random()


@pytest.mark.parametrize("trained", [False, True])
def test_layers_train_on_as_if_never_saved(reopened, trained):
    first, last = nn.Linear(4, 7), nn.Linear(7, 3, bias=False)
    first.bias.lr_factor = 0.1
    layers = [nn.Scale(4), first, nn.SiLU(), nn.Dropout(0.2), last]
    optimizer = nn.Adam(0.01, 0.8, l2=0.1, weight_decay=0.1, schedule=nn.CosineDecay(30))
    model, rows = nn.Model(layers, nn.CrossEntropy(0.1), optimizer, 0), X.astype(np.float32)
    if trained:
        model.fit(rows, CODES, 3, batch_size=16)
    back = reopened(model)
    assert back.fit(rows, CODES, 3, batch_size=16) == model.fit(rows, CODES, 3, batch_size=16)
    np.testing.assert_array_equal(back.weights, model.weights, strict=True)


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot replace a mapped file")
def test_an_optimizer_that_has_not_trained_yet_is_saved(reopened):
    X, y = np.eye(4), np.arange(4) % 2
    model = nn.Model([nn.Linear(4, 2)], random_state=0)
    model.fit(X, y, 2)
    model.optimizer = nn.SGD(0.1, momentum=0.9)
    assert reopened(model).fit(X, y, 3).loss == model.fit(X, y, 3).loss


def test_mapped_rows_stay_in_the_file_even_when_it_is_replaced(reopened):
    mapped = reopened(model := KNeighborsClassifier().fit(X, CODES), mmap=True)
    assert isinstance(mapped.rows_.base.base, np.memmap)
    reopened(KNeighborsClassifier().fit(-X[:9], CODES[:9]))
    np.testing.assert_equal(mapped.predict_proba(X), model.predict_proba(X))


def test_cells_of_columns_left_out_are_not_in_the_file(tmp_path):
    frame = FRAME.assign(name=[f"Person {row}" for row in range(60)], kind=CODES)
    save(train(frame, "kind", TableClassifier("knn")).model, tmp_path / "file")
    assert b"Person" not in (tmp_path / "file").read_bytes()
    save(train(frame, "kind", TableClassifier("knn"), id="name").model, tmp_path / "file")
    assert load(tmp_path / "file").explain(frame[:1], 1).rows.item() == "Person 0"


class Double(nn.ReLU):
    pass


class Mine(KNeighborsClassifier):
    pass


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: KNeighborsClassifier(metric=np.dot).fit(X, CODES), r"metric \(dot\)"),
        (lambda: KNeighborsClassifier(weights=np.exp).fit(X, CODES), r"weights \(exp\)"),
        (lambda: nn.Model([nn.Linear(4, 3), Double()]), r"layers.1 \(Double\)"),
        (lambda: nn.Model([nn.ReLU()], None, nn.SGD(schedule=np.cos)), r"schedule \(cos\)"),
        (lambda: nn.Model([nn.ReLU()], random_state=np.random.Philox()), "Philox"),
        (lambda: make_pipeline(Theirs()).fit(X, CODES), "sklearn.neighbors"),
        (lambda: Theirs().fit(X, CODES), "sklearn"),
        (lambda: Mine().fit(X, CODES), "Mine"),
        (KNeighborsClassifier, "not fitted"),
        (MLPClassifier, "not fitted"),
        (TableClassifier, "not fitted"),
    ],
)
def test_what_cannot_be_held_is_refused_by_name(tmp_path, make, name):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(NearnetError, match=name):
        save(make(), path)
    assert (path.read_text(), len([*tmp_path.iterdir()])) == ("old", 1)


def test_a_model_that_would_not_load_is_not_saved(tmp_path):
    model = MLPClassifier(3, max_iter=1).fit(X, CODES)
    broken = deepcopy(model)
    broken.coefs_[0][0, 0] = np.nan
    for unsound in (broken, model.set_params(max_iter=-1)):
        with pytest.raises(NearnetError, match=r"cannot save.*(coefs_|max_iter)"):
            save(unsound, tmp_path / "file")
    assert not [*tmp_path.iterdir()]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    for case in ("sparse", "perceptron", "table"):
        model, rows, labels = CASES[case]
        save(model.fit(rows, labels), folder / case)
    return sorted(folder.iterdir())


@given(which=st.integers(0, 2), seed=st.integers(0, 2**32), mmap=st.booleans())
@pytest.mark.parametrize("harm", ["cut", "flip", "zero", "drop", "extend"])
def test_a_truncated_or_corrupted_file_is_refused(files, harm, which, seed, mmap):
    whole, random = files[which].read_bytes(), np.random.default_rng(seed)
    at = int(len(whole) ** random.random()) - 1
    before, after = whole[:at], whole[at + 1 :]
    content = {
        "cut": before,
        "flip": before + bytes([whole[at] ^ 1 << random.integers(8)]) + after,
        "zero": before + b"\xff" * 8 + bytes(504) + whole[at + 512 :],
        "drop": before + after,
        "extend": whole + random.bytes(1 + at),
    }[harm]
    (path := files[which].with_name("harmed")).write_bytes(content)
    with pytest.raises(NearnetError, match=r"is damaged|is not a nearnet model|upgrade"):
        load(path, mmap)
