"""The stored names of the table models and their parts."""

from nearnet.storage.schema.kind import Kind

KINDS = (
    Kind(
        "TableClassifier",
        "storage.saved_table.SavedTable",
        "parameters fitted",
        stands_for="nearnet.TableClassifier",
    ),
    Kind(
        "TableRegressor",
        "storage.saved_table.SavedTable",
        "parameters fitted",
        stands_for="nearnet.TableRegressor",
    ),
    Kind(
        "TableState",
        "tabular.state.TableState",
        "schema encoding ensemble target tuning seen id_column ids array_dtype seen_share "
        "training_rows profile texts score",
    ),
    Kind(
        "Tuning",
        "tabular.state.Tuning",
        "k k_score epochs training_loss validation_loss validation_score",
    ),
    Kind(
        "Ensemble",
        "tabular.ensemble.Ensemble",
        "task networks neighbours others blend trend spread",
    ),
    Kind(
        "Classification",
        "tabular.tasks.classification.Classification",
        "classes positive threshold class_weights",
    ),
    Kind("Network", "tabular.networks.network.Network", "weights biases ranked bins"),
    Kind("Neighbours", "tabular.neighbors.member.Neighbours", "space k power rows"),
    Kind(
        "Space", "tabular.neighbors.space.Space", "name metric clipped weights offsets projection"
    ),
    Kind("Rows", "tabular.neighbors.member.Rows", "points targets numbers weights"),
    Kind(
        "Blend",
        "tabular.ensemble.Blend",
        "network_shares neighbour_share other_shares calibration duplicate_weight averages_outputs",
    ),
    Kind(
        "ClassCalibration",
        "tabular.tasks.class_calibration.ClassCalibration",
        "floor inverse_temperature class_bias output_weights",
    ),
    Kind(
        "Regression", "tabular.tasks.regression.Regression", "column mean deviation link low high"
    ),
    Kind("TrainingRows", "tabular.training_rows.TrainingRows", "answered answers others"),
    Kind("Affine", "tabular.tasks.regression.Affine", "factor offset"),
    Kind("LinearMember", "tabular.regression.linear.Linear", "task low high weights bias"),
    Kind("Trend", "tabular.regression.trend.Trend", "low high below above"),
    Kind("Spread", "tabular.regression.spread.Spread", "means log_sizes networks scores"),
)
