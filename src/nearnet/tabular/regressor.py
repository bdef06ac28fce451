"""The estimator that predicts a number from a table as it is."""

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from nearnet.base.types import Array, Data
from nearnet.tables.schema.targets import read_amounts
from nearnet.tabular.dataset import Table
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.estimator import TableEstimator
from nearnet.tabular.fitting import HeldOut, Whole
from nearnet.tabular.predictor import NumberPredictor
from nearnet.tabular.regression.totals import with_outliers_capped
from nearnet.tabular.tasks.regression import Regression


class TableRegressor(RegressorMixin, TableEstimator, NumberPredictor):
    """Tuned neighbours, a bag of networks and a linear model, blended, on a table as it comes.

    `predict` estimates the mean in the target's own units, and `predict_interval` gives a range
    that holds the true value for a stated share of new rows.

    Parameters
    ----------
    model : {"auto", "knn", "mlp"}, default="auto"
        All members, the neighbours alone, or all but those. Only "mlp" keeps no training rows.
    k, time_limit, find_groups, drop, keep, categorical, text, text_model
        As for `TableClassifier`.
    decimal, date_order, missing
        As for `TableClassifier`.
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Threads; by default, all. The model does not depend on it.

    Attributes
    ----------
    n_features_in_, feature_names_in_, schema_, fitted_
        As for `TableClassifier`.

    Examples
    --------
    >>> table = {"area": [40, 55, 62, 70, 85, 90, 104, 120], "lift": ["no", "yes"] * 4}
    >>> rents = ["$810", "$1,095", "$1,250", "$1,390", "$1,710", "$1,790", "$2,090", "$2,400"]
    >>> model = TableRegressor().fit(table, rents)
    >>> model.predict({"area": [80], "lift": ["no"]}).round(-2)
    array([1600.])
    """

    def read_targets(self, y: Data, name: str) -> tuple[Regression, Array, Array]:
        values, column = read_amounts(y, name, decimal=self.decimal)
        return Regression(column), values, ~np.isnan(values)

    def task_for(self, table: Table) -> Regression:
        assert isinstance(table.task, Regression)
        return table.task.fitted_to(table.targets, table.weights)

    def fit_table(self, table: Table, deadline: Deadline, whole: Whole | None = None) -> HeldOut:
        return super().fit_table(with_outliers_capped(table), deadline, whole)

    def score(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
        """Return R² on the rows that have a number, read as the training targets were."""
        task = self._state.task
        assert isinstance(task, Regression)
        truth, predicted = read_amounts(y, like=task.column).values, self.predict(X)
        known = ~np.isnan(truth)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(truth[known], predicted[known], sample_weight=weights))
