"""The private parts of scikit-learn that nearnet uses. Check them before allowing a new release.

Estimators also declare `_parameter_constraints`, which `check_parameters` reads.
"""

from typing import Any

from sklearn.externals import _arff as arff
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import Interval, Options, StrOptions

__all__ = ["Interval", "Options", "StrOptions", "arff", "check_parameters", "safe_indexing"]

# The attribute in which a `PowerTransformer` keeps its `StandardScaler`.
INNER_SCALER = "_scaler"


def check_parameters(estimator: Any) -> None:
    """Raise scikit-learn's own error for a parameter that breaks the estimator's constraints."""
    estimator._validate_params()


def output_container(transformer: Any) -> str | None:
    """Return what was given to `set_output(transform=...)`, if anything."""
    container: str | None = getattr(transformer, "_sklearn_output_config", {}).get("transform")
    return container


def neighbors_mixin() -> Any:
    """Return the class that marks an estimator as having `kneighbors` and its rows in `_fit_X`.

    It is imported late, as only the neighbours need it.
    """
    from sklearn.neighbors._base import KNeighborsMixin

    return KNeighborsMixin
