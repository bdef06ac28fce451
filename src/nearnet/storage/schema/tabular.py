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
        "Fitted",
        "tabular.fitted.Fitted",
        "schema encoding predictor classes target positive threshold tuning seen id_column ids "
        "array_dtype seen_share",
    ),
    Kind(
        "Tuning",
        "tabular.fitted.Tuning",
        "k k_accuracy epochs training_loss validation_loss validation_accuracy",
    ),
    Kind("Predictor", "tabular.predictor.Predictor", "networks neighbours blend"),
    Kind("Network", "tabular.predictor.Network", "weights biases ranked ramps"),
    Kind("Neighbours", "tabular.predictor.Neighbours", "space k power rows"),
    Kind("Space", "tabular.predictor.Space", "name metric squashed weights offsets projection"),
    Kind("Rows", "tabular.predictor.Rows", "points codes numbers classes"),
    Kind(
        "Blend",
        "tabular.predictor.Blend",
        "network_shares neighbour_share floor sharpness tilt copy_weight class_weights",
    ),
)
