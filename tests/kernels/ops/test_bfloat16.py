import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearnet import MLPClassifier
from nearnet.base.errors import NearnetWarning
from nearnet.kernels.ops import bfloat16
from nearnet.kernels.ops.matmul import matmul, matmul_options
from nearnet.kernels.runtime.cpu import FEATURES
from nearnet.kernels.runtime.numba_private import MachineCode

needs_bfloat16 = pytest.mark.skipif("+avx512bf16" not in FEATURES, reason="needs AVX512-BF16")
sizes = st.sampled_from([48, 49, 63, 64, 65, 129, 256, 257, 300, 531])
orders = st.sampled_from("CF")
densities = st.sampled_from([1.0, 0.4, 0.02])


def rounded(values):
    """To the nearest bfloat16, and to the even one in a tie."""
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def draw(random, shape, order, density):
    # NaN around the values shows any that are used by mistake.
    values = np.full((shape[0] + 1, shape[1] + 1), np.nan, np.float32, order)[:-1, :-1]
    values[:] = random.standard_normal(shape) * (random.random(shape) < density)
    return values


@needs_bfloat16
@given(sizes, sizes, sizes, orders, orders, densities, densities, st.booleans())
def test_the_product_is_that_of_the_rounded_factors(
    rows, depth, columns, a_order, b_order, a_density, b_density, has_bias
):
    random = np.random.default_rng(0)
    a = draw(random, (rows, depth), a_order, a_density)
    b = draw(random, (depth, columns), b_order, b_density)
    bias = random.standard_normal(columns, np.float32) if has_bias else None
    space = np.full((rows + 2, columns + 2), np.nan, np.float32)
    with matmul_options("bfloat16"):
        out = matmul(a, b, space[1:-1, 1:-1], bias=bias)
    expected = rounded(a).astype(float) @ rounded(b) + (bias if has_bias else 0)
    np.testing.assert_allclose(out, expected, rtol=0, atol=1e-4)
    assert np.isnan(space).sum() == space.size - out.size
    dense = out.copy()
    with matmul_options("bfloat16", skip_zeros=True):
        np.testing.assert_array_equal(matmul(a, b, out, bias=bias), dense)
    assert np.isnan(space).sum() == space.size - out.size


@pytest.fixture
def unchecked():
    bfloat16.is_usable.cache_clear()
    yield
    bfloat16.is_usable.cache_clear()


def is_float32():
    a = np.random.default_rng(0).standard_normal((48, 48), np.float32)
    with matmul_options("bfloat16"):
        product = matmul(a, a)
    return np.array_equal(product, matmul(a, a))


def test_a_processor_without_bfloat16_multiplies_in_float32(unchecked, monkeypatch):
    monkeypatch.setattr(bfloat16, "FEATURES", frozenset())
    assert is_float32()


def test_a_wrong_known_product_falls_back_with_a_warning(unchecked, monkeypatch):
    monkeypatch.setattr(bfloat16, "FEATURES", {"+avx512bf16"})
    wrong = MachineCode(lambda a, b, bias, out: out.fill(0), 0)
    monkeypatch.setattr(bfloat16.multiply_bfloat16, "compiled", lambda arrays: wrong)
    with pytest.warns(NearnetWarning, match="float32 is used"):
        assert is_float32()


@needs_bfloat16
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_training_reaches_the_same_loss_with_the_same_bits_on_any_threads():
    X = np.random.default_rng(0).normal(size=(1000, 70))
    y = X[:, :4].argmax(axis=1)
    model = MLPClassifier((256, 256), max_iter=3, random_state=0)
    exact = model.fit(X.astype(np.float32), y).loss_
    model.set_params(precision="bfloat16")
    np.testing.assert_equal(*(model.set_params(n_jobs=n).fit(X, y).coefs_ for n in (1, 5)))
    assert model.loss_ != exact
    assert model.loss_ == pytest.approx(exact, rel=0.01)
    assert model.predict_proba(X).dtype == np.float32
