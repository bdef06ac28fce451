import numpy as np
import pytest
from sklearn.utils.class_weight import compute_class_weight

from nearnet.base.labels import weigh_classes

CLASSES, SIZES = np.array(["1", "2", "x"]), np.array([7, 3, 1])


@pytest.mark.parametrize("given", [None, {}, "balanced", {"x": 3}, {1: 2, 2: 0, "x": 1, "y": 9}])
def test_class_weights_are_those_of_scikit_learn(given):
    expected = compute_class_weight(given, classes=CLASSES, y=CLASSES.repeat(SIZES))
    assert weigh_classes(given, CLASSES, SIZES).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("given", "message"), [({"y": 2}, 'names "y"'), ({"x": -1}, "negative"), ("even", "balanced")]
)
def test_bad_class_weights_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        weigh_classes(given, CLASSES, SIZES)
