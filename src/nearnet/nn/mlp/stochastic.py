"""Epochs of SGD or Adam, under scikit-learn's rules for slowing down and stopping."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearnet.base.progress import track
from nearnet.base.types import Array
from nearnet.nn.engine.trainer import DivergenceError, Trainer
from nearnet.nn.mlp.dataset import Dataset
from nearnet.nn.mlp.fields import PerceptronFields
from nearnet.nn.model import Model

# Gives the loss and the score of the present weights on the validation rows.
Validate = Callable[[], tuple[float, float]]

# Under this many multiply-adds and steps, a call of `partial_fit` would not repay tracing.
_GRAPH_WORK, _GRAPH_STEPS = 2e7, 8


class StochasticSolver:
    """One call of `fit` or `partial_fit`, which keeps the draft's attributes up to date."""

    def __init__(self, mlp: PerceptronFields, model: Model, validate: Validate | None) -> None:
        self.mlp, self.model, self.validate, self.state = mlp, model, validate, mlp._solver_state
        self.schedule = mlp.learning_rate if mlp.solver == "sgd" else "constant"
        self.best_weights: Array | None = None
        self.losses: list[float] = []
        self.scores: list[float] = []
        if validate:
            mlp.validation_loss_curve_, mlp.validation_scores_ = self.losses, self.scores

    def run(self, dataset: Dataset, rows: Array | None, threads: int, incremental: bool) -> None:
        """Train on `rows`, or on all. An `incremental` run is one epoch."""
        mlp, model = self.mlp, self.model
        trainer = self._trainer(dataset, rows, threads, incremental)
        if mlp.early_stopping and mlp.t_ and self.validate:
            # The weights that a warm start begins with must be beaten on these validation rows.
            mlp.best_validation_score_, self.best_weights = self.validate()[1], model.weights.copy()
        mlp.n_iter_, max_epochs = 0, 1 if incremental else mlp.max_iter
        try:
            with track("Training", max_epochs) as advance:
                while mlp.n_iter_ < max_epochs:
                    advance(self._train(trainer, max_epochs - mlp.n_iter_))
                    if self.state["stale_epochs"] > mlp.n_iter_no_change and not self._slow_down():
                        return
            if not incremental:
                warnings.warn(
                    f"Stochastic Optimizer: Maximum iterations ({max_epochs}) reached and the "
                    "optimization hasn't converged yet.",
                    ConvergenceWarning,
                    stacklevel=2,
                )
        except KeyboardInterrupt:
            warnings.warn("Training interrupted by user.", stacklevel=2)
        except DivergenceError as error:
            if self.best_weights is None:
                raise
            self._abandon_epoch(error)
        finally:
            self.state["steps"] = model.optimizer.steps
            if self.best_weights is not None:
                model.weights[:] = self.best_weights

    def _abandon_epoch(self, error: DivergenceError) -> None:
        """Early stopping has earlier weights to go back to, so a divergence only ends the run."""
        for curve in self.mlp.loss_curve_, self.losses, self.scores:
            curve.append(np.nan)
        self.mlp.n_iter_ += 1
        self.model.optimizer.state[:], self.model.optimizer.steps = 0, 0
        warnings.warn(
            f"{error} The best weights so far are kept.", ConvergenceWarning, stacklevel=3
        )

    def _trainer(
        self, dataset: Dataset, rows: Array | None, threads: int, incremental: bool
    ) -> Trainer:
        count, wanted = len(dataset.targets if rows is None else rows), self.mlp.batch_size
        size = min(200, count) if isinstance(wanted, str) else wanted
        if size > count:
            warnings.warn(
                "Got `batch_size` less than 1 or larger than sample size. "
                "It is going to be clipped",
                stacklevel=2,
            )
        if self.mlp.dropout or size < count:
            self.model.reseed([self.state["seed"], self.mlp.t_])
        work = (count + 10) * self.model.weights.size
        return Trainer(
            self.model,
            dataset.X,
            dataset.targets,
            dataset.weights,
            batch_size=size,
            rows=rows,
            shuffle=self.mlp.shuffle,
            threads=threads,
            precision=self.mlp.precision,
            replay=not (incremental and count < _GRAPH_STEPS * size and work < _GRAPH_WORK),
            is_checked=True,
        )

    def _train(self, trainer: Trainer, most_epochs: int) -> int:
        """Run at once as many epochs as surely pass before training stops or changes its rate."""
        mlp = self.mlp
        rate = mlp.learning_rate_init * self.state["rate_factor"]
        if self.schedule == "invscaling":
            rate = mlp.learning_rate_init * (mlp.t_ + 1.0) ** -mlp.power_t
        self.model.optimizer.lr = rate
        patience = mlp.n_iter_no_change + 1 - self.state["stale_epochs"]
        epochs = int(max(1, min(most_epochs, patience, trainer.epochs_at_once)))
        if self.validate or self.schedule == "invscaling":
            epochs = 1
        for loss in trainer.run(epochs).tolist():
            mlp.n_iter_, mlp.t_, mlp.loss_ = mlp.n_iter_ + 1, mlp.t_ + len(trainer.rows), loss
            mlp.loss_curve_.append(loss)
            if mlp.verbose:
                print(f"Iteration {mlp.n_iter_}, loss = {loss:.8f}")
            self.state["stale_epochs"] = 0 if self._improved() else self.state["stale_epochs"] + 1
        return epochs

    def _improved(self) -> bool:
        """Record the epoch, and tell whether it beat the best so far by `tol`."""
        mlp = self.mlp
        if self.validate:
            loss, score = self.validate()
            self.losses.append(loss)
            self.scores.append(score)
            self._log(f"Validation score: {score:f}")
            best = -np.inf if mlp.best_validation_score_ is None else mlp.best_validation_score_
            mlp.best_validation_score_ = max(best, score)
            if mlp.early_stopping:
                if score > best:
                    self.best_weights = self.model.weights.copy()
                return bool(score >= best + mlp.tol)
        best = np.inf if mlp.best_loss_ is None else mlp.best_loss_
        mlp.best_loss_ = min(best, mlp.loss_)
        return bool(mlp.loss_ <= best - mlp.tol)

    def _slow_down(self) -> bool:
        """After too many epochs without gain, cut an adaptive rate. Return False to stop."""
        mlp, rate = self.mlp, self.model.optimizer.lr
        reason = (
            f"{'Validation score' if mlp.early_stopping else 'Training loss'} did not improve more "
            f"than tol={mlp.tol:f} for {mlp.n_iter_no_change} consecutive epochs."
        )
        if self.schedule != "adaptive" or rate <= 1e-6:
            self._log(f"{reason} Stopping.")
            return False
        self.state["rate_factor"] /= 5
        self.state["stale_epochs"] = 0
        self._log(f"{reason} Setting learning rate to {rate / 5:f}")
        return True

    def _log(self, line: str) -> None:
        if self.mlp.verbose:
            print(line)
