"""scikit-learn's `MLPClassifier`, trained through `nn`."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from nearnet.base.errors import NearnetError
from nearnet.base.labels import ClassWeight, check_labels, encode_labels, find_labels, weigh_classes
from nearnet.base.sklearn_private import StrOptions
from nearnet.base.state import replacing_state
from nearnet.base.types import Array, Data
from nearnet.nn.activations import Sigmoid
from nearnet.nn.engine.loss_kernels import softmax
from nearnet.nn.history import accuracy
from nearnet.nn.losses import BinaryCrossEntropy, CrossEntropy, Loss
from nearnet.nn.mlp.base import BasePerceptron, is_stochastic
from nearnet.nn.mlp.dataset import Dataset


class MLPClassifier(ClassifierMixin, BasePerceptron):
    """A multilayer perceptron with scikit-learn's parameters, defaults and fitted attributes.

    It adds these parameters:

    class_weight : "balanced", a dict from class to weight, or None.
    dropout : the probability that training zeroes a hidden unit.
    precision : "bfloat16" trains wide networks quicker, on processors that multiply in it.
    scoring : what early stopping watches: None (accuracy), "loss", or any scikit-learn scorer.
    n_jobs : threads; None is every core that may be used. It never changes the weights.

    `fit` also takes validation rows of one's own, and sets `validation_loss_curve_`.
    """

    loss = "log_loss"
    class_weight: ClassWeight
    classes_: Array

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BasePerceptron._parameter_constraints,
        "class_weight": [StrOptions({"balanced"}), dict, None],
    }

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        class_weight: ClassWeight = None,
        dropout: float = 0.0,
        precision: str = "float32",
        scoring: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_arguments(locals())

    @available_if(is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Data, y: Data, sample_weight: Data = None, classes: Data = None
    ) -> Self:
        """Train for one epoch on these rows. The first call must list all the classes."""
        if self.class_weight == "balanced":
            raise NearnetError("partial_fit cannot count the classes: give class_weight as a dict")
        with replacing_state(self) as draft:
            draft._expect_classes(classes)
            draft._partial_fit(X, y, sample_weight)
        return self

    def predict(self, X: Data) -> Array:
        return self._infer(X, MLPClassifier._decide)

    def predict_proba(self, X: Data) -> Array:
        """One column for each class or, with several labels a row, for each label."""
        return self._infer(X, MLPClassifier._probabilities)

    def predict_log_proba(self, X: Data) -> Array:
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            np.log(probabilities, out=probabilities)
        return probabilities

    def _decide(self, logits: Array) -> Array:
        if self._is_multilabel():
            return (logits > 0).astype(int)
        if self.n_outputs_ == 1:
            return self.classes_.take(logits[:, 0] > 0, mode="clip")
        labels: Array = self.classes_[logits.argmax(axis=1)]
        return labels

    def _probabilities(self, logits: Array) -> Array:
        if self.out_activation_ == "softmax":
            return softmax(logits)
        if len(self.classes_) == 1:
            return np.ones_like(logits)
        if self.n_outputs_ == 1:
            logits = np.concatenate([-logits, logits], axis=1)
        return Sigmoid.function(logits)

    def _is_multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _expect_classes(self, classes: Data) -> None:
        is_fitted = self.__sklearn_is_fitted__()
        if classes is not None:
            classes = np.unique(list(classes))
            known = self.classes_ if is_fitted and hasattr(self, "classes_") else classes
            if not np.array_equal(known, classes):
                raise NearnetError(
                    f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                    f"was: {known!r}"
                )
            self.classes_ = classes
        elif not is_fitted:
            raise NearnetError("classes must be passed on the first call to partial_fit.")

    def _learn_targets(self, y: Data, rows: int, fresh: bool, incremental: bool) -> Array:
        y = check_labels(y, rows)
        found, targets = _find_classes(y)
        if fresh:
            self.classes_ = self.classes_ if incremental else found
            count = len(self.classes_)
            self.n_outputs_ = count if y.ndim == 2 or count > 2 else 1
            self.out_activation_ = "logistic" if y.ndim == 2 or count <= 2 else "softmax"
        elif not incremental and set(found) != set(self.classes_):
            raise NearnetError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {found}"
            )
        return targets if found is self.classes_ else self._match(found, targets, "y")

    def _encode(self, y: Data, rows: int, name: str) -> Array:
        return self._match(*_find_classes(check_labels(y, rows)), name)

    def _match(self, found: Array, targets: Array, name: str) -> Array:
        """Turn codes among the classes `found` into codes among `classes_`."""
        is_multilabel = self._is_multilabel()
        if targets.shape[1:] != ((self.n_outputs_,) if is_multilabel else ()):
            expected = f"{self.n_outputs_} columns" if is_multilabel else "one label a row"
            raise NearnetError(
                f"`{name}` has the shape {targets.shape}, but the model has {expected}"
            )
        if is_multilabel:
            return targets
        codes = find_labels(found.tolist(), self.classes_)
        if codes.min() < 0:
            raise NearnetError(
                f"`{name}` has classes not in `self.classes_`. "
                f"`self.classes_` has {self.classes_}. '{name}' has {found}."
            )
        return np.asarray(codes[targets])

    def _decode(self, targets: Array) -> Array:
        return targets.astype(int) if targets.ndim == 2 else self.classes_[targets]

    def _loss(self) -> Loss:
        return CrossEntropy() if self.out_activation_ == "softmax" else BinaryCrossEntropy()

    def _default_score(self, outputs: Array, held: Dataset) -> float:
        return accuracy(outputs, held.targets, held.weights)

    def _class_weights(self, targets: Array) -> Array | None:
        if self.class_weight is None:
            return None
        if targets.ndim == 2:
            raise NearnetError(
                "class_weight needs one label a row; for multilabel use sample_weight"
            )
        sizes = np.bincount(targets, minlength=len(self.classes_))
        return weigh_classes(self.class_weight, self.classes_, sizes)

    def _strata(self, targets: Array) -> Array | None:
        """Two classes are always stratified, and more if there is room for each on both sides."""
        if targets.ndim == 2:
            return None
        sizes, fraction = np.bincount(targets), self.validation_fraction
        if len(self.classes_) == 2 and sizes.min() == 1:
            rare = sizes.argmin()
            # The second sentence is scikit-learn's, which calls the two classes False and True.
            raise NearnetError(
                f"Early stopping cannot hold rows out, since class {self.classes_[rare]} has one "
                "row. The least populated classes in y have only 1 member. Classes with too few "
                f"members are: {[str(bool(rare))]}"
            )
        has_room = min(fraction, 1 - fraction) * len(targets) >= len(sizes) + 1
        return targets if len(self.classes_) == 2 or (has_room and sizes.min() > 1) else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _find_classes(y: Array) -> tuple[Array, Array]:
    """Return the classes and the targets. A matrix's classes are the numbers of its columns."""
    if y.ndim == 1:
        return encode_labels(y)
    if y.dtype.kind not in "biuf" or not ((y == 0) | (y == 1)).all():
        raise NearnetError("y may have several columns only if they hold 0 and 1 (multilabel)")
    return np.arange(y.shape[1]), y.astype(bool)
