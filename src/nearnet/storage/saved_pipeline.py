"""Records that stand in for a scikit-learn `Pipeline` of scalers and a nearnet model."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from sklearn import preprocessing
from sklearn.pipeline import Pipeline

from nearnet.base.errors import NearnetError
from nearnet.base.sklearn_private import INNER_SCALER, output_container
from nearnet.storage.building import construct, is_model
from nearnet.storage.checks import check_fitted, check_names, require

SCALERS = (
    "StandardScaler",
    "MinMaxScaler",
    "MaxAbsScaler",
    "RobustScaler",
    "Normalizer",
    "PowerTransformer",
    "QuantileTransformer",
)
_NOT_BY_COLUMN = {
    "feature_names_in_",
    "n_features_in_",
    "n_samples_seen_",
    "n_quantiles_",
    "references_",
}


def is_scaler(step: Any) -> bool:
    name = type(step).__name__
    return name in SCALERS and type(step) is getattr(preprocessing, name)


def check_scaler_fitted(scaler: Any) -> None:
    if type(scaler) is not preprocessing.Normalizer:  # It learns nothing.
        check_fitted(scaler, "n_features_in_")


def is_skipped(step: Any) -> bool:
    return step is None or step == "passthrough"


@dataclass(frozen=True)
class SavedScaler:
    """`fitted` has the public fitted attributes. `inner` standardises a `PowerTransformer`."""

    name: str
    parameters: dict[str, Any]
    fitted: dict[str, Any]
    inner: "SavedScaler | None"
    output: Literal["default", "pandas", "polars"] | None

    @classmethod
    def of(cls, scaler: Any) -> Self:
        check_scaler_fitted(scaler)
        inner = getattr(scaler, INNER_SCALER, None)
        return cls(
            type(scaler).__name__,
            scaler.get_params(deep=False),
            {name: value for name, value in vars(scaler).items() if name.endswith("_")},
            inner and cls.of(inner),
            output_container(scaler),  # type: ignore[arg-type]
        )

    def restore(self) -> Any:
        require(self.name in SCALERS, f"{self.name} is not a scaler")
        scaler = construct(getattr(preprocessing, self.name), self.parameters)
        width = self.fitted.get("n_features_in_", 0)
        check_names(self.fitted.get("feature_names_in_"), width)
        for name, value in self.fitted.items():
            require(name.endswith("_") and name[0] != "_", f"{name} is not a fitted attribute")
            if name not in _NOT_BY_COLUMN and value is not None:
                is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
                require(is_float and value.shape[-1:] == (width,), f"{name} must be {width} floats")
            # scikit-learn's `partial_fit` asks this count for its `dtype`.
            is_count = name == "n_samples_seen_" and self.name == "StandardScaler"
            setattr(scaler, name, np.asarray(value)[()] if is_count else value)
        if self.inner:
            setattr(scaler, INNER_SCALER, self.inner.restore())
        return scaler.set_output(transform=self.output)


@dataclass(frozen=True)
class SavedPipeline:
    """Each step is a name with a scaler, a nearnet model, "passthrough" or None."""

    steps: list[tuple[str, Any]]

    @classmethod
    def of(cls, pipeline: Pipeline) -> Self:
        for name, step in pipeline.steps:
            if not (is_scaler(step) or is_model(step) or is_skipped(step)):
                raise NearnetError(
                    f"cannot save the step {name!r} ({type(step).__name__}): a model file holds a "
                    f"Pipeline of nearnet's own models and scikit-learn's {', '.join(SCALERS)}"
                )
        steps = pipeline.steps
        return cls([(name, SavedScaler.of(one) if is_scaler(one) else one) for name, one in steps])

    def restore(self) -> Pipeline:
        steps = [
            (name, step.restore() if isinstance(step, SavedScaler) else step)
            for name, step in self.steps
        ]
        known = all(is_scaler(step) or is_model(step) or is_skipped(step) for _, step in steps)
        require(known, "a step is neither a scaler nor a model")
        return Pipeline(steps)
