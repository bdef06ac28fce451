"""Epochs of SGD or Adam, under scikit-learn's rules for slowing down and stopping."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearnet.base.progress import track
from nearnet.nn.engine.trainer import Trainer
from nearnet.nn.optimizers import SGD, Adam, Optimizer
from nearnet.nn.schedules import InverseScaling

# Gives the loss and the score of the present weights on the validation rows.
Validate = Callable[[], tuple[float, float]]


def optimizer_settings(mlp: Any) -> tuple[Any, ...]:
    """Everything that `make_optimizer` depends on, but for the learning rate."""
    if mlp.solver == "sgd":
        return SGD, mlp.alpha, mlp.momentum, mlp.nesterovs_momentum
    return Adam, mlp.alpha, mlp.beta_1, mlp.beta_2, mlp.epsilon


def make_optimizer(mlp: Any) -> Optimizer:
    kind, alpha, *constants = optimizer_settings(mlp)
    optimizer: Optimizer = kind(mlp.learning_rate_init, *constants, l2=alpha)
    return optimizer


class Descent:
    """One call of `fit` or `partial_fit`, which keeps the estimator's attributes up to date."""

    def __init__(self, mlp: Any, trainer: Trainer, validate: Validate | None) -> None:
        self.mlp, self.trainer, self.validate = mlp, trainer, validate
        self.state = mlp._solver_state
        self.schedule = mlp.learning_rate if mlp.solver == "sgd" else "constant"
        self.best_weights = None

    def run(self, max_epochs: int, warn: bool) -> None:
        mlp, model = self.mlp, self.trainer.model
        if mlp.early_stopping and mlp.t_ and self.validate:
            # The weights that a warm start begins with must be beaten on these validation rows.
            mlp.best_validation_score_, self.best_weights = self.validate()[1], model.weights.copy()
        mlp.n_iter_ = 0
        try:
            with track("Training", max_epochs) as advance:
                while mlp.n_iter_ < max_epochs:
                    advance(self._train(max_epochs - mlp.n_iter_))
                    if self.state["stale_epochs"] > mlp.n_iter_no_change and not self._slow_down():
                        return
            if warn:
                warnings.warn(
                    f"Stochastic Optimizer: Maximum iterations ({max_epochs}) reached and the "
                    "optimization hasn't converged yet.",
                    ConvergenceWarning,
                    stacklevel=2,
                )
        except KeyboardInterrupt:
            warnings.warn("Training interrupted by user.", stacklevel=2)
        finally:
            self.state["steps"] = model.optimizer.steps
            if self.best_weights is not None:
                model.weights[:] = self.best_weights

    def _train(self, most_epochs: int) -> int:
        """Run as many epochs at once as can pass before any rule might step in."""
        mlp, trainer = self.mlp, self.trainer
        rate = mlp.learning_rate_init * self.state["rate_factor"]
        if self.schedule == "invscaling":
            rate = mlp.learning_rate_init * InverseScaling(mlp.power_t)(mlp.t_)
        trainer.model.optimizer.lr = rate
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
            mlp.validation_loss_curve_.append(loss)
            mlp.validation_scores_.append(score)
            self._say(f"Validation score: {score:f}")
            best = mlp.best_validation_score_
            if score > best:
                mlp.best_validation_score_ = score
            if mlp.early_stopping:
                if score > best:
                    self.best_weights = self.trainer.model.weights.copy()
                return bool(score >= best + mlp.tol)
        best = np.inf if mlp.best_loss_ is None else mlp.best_loss_
        mlp.best_loss_ = min(best, mlp.loss_)
        return bool(mlp.loss_ <= best - mlp.tol)

    def _slow_down(self) -> bool:
        """After too many epochs without gain, cut an adaptive rate. Return False to stop."""
        mlp, rate = self.mlp, self.trainer.model.optimizer.lr
        news = (
            f"{'Validation score' if mlp.early_stopping else 'Training loss'} did not improve more "
            f"than tol={mlp.tol:f} for {mlp.n_iter_no_change} consecutive epochs."
        )
        if self.schedule != "adaptive" or rate <= 1e-6:
            self._say(f"{news} Stopping.")
            return False
        self.state["rate_factor"] /= 5
        self.state["stale_epochs"] = 0
        self._say(f"{news} Setting learning rate to {rate / 5:f}")
        return True

    def _say(self, line: str) -> None:
        if self.mlp.verbose:
            print(line)
