"""What has changed since format 1 in the table models and their parts."""

import numpy as np

from nearnet.storage.description import MigrationStep, Record


def _fitted(record: Record) -> None:
    record.kind = "TableState"
    record.rename(predictor="ensemble")
    fields = record.fields
    fields["profile"] = fields["texts"] = None
    fields["score"] = ""
    task = {name: fields.pop(name) for name in ("classes", "positive", "threshold")}
    task["class_weights"], fields["training_rows"] = np.empty(0), None
    fields["ensemble"].fields["task"] = Record("Classification", task)


def _predictor(record: Record) -> None:
    record.kind = "Ensemble"
    record.fields.update(others=(), trend=None, spread=None)


def _blend(record: Record) -> None:
    """Class weights used to change the probabilities, and for these models they still do."""
    record.rename(copy_weight="duplicate_weight")
    fields = record.fields
    weights = fields.pop("class_weights")
    calibration = {
        "floor": fields.pop("floor"),
        "inverse_temperature": fields.pop("sharpness"),
        "class_bias": fields.pop("tilt"),
        "output_weights": weights if np.ptp(weights) else np.empty(0),
    }
    fields["averages_outputs"] = False
    fields.update(other_shares=np.empty(0), calibration=Record("ClassCalibration", calibration))


def _rows(record: Record) -> None:
    record.rename(codes="targets")
    del record.fields["classes"]
    record.fields["weights"] = np.empty(0)


STEPS: dict[str, MigrationStep] = {
    "Fitted": _fitted,
    "Predictor": _predictor,
    "Blend": _blend,
    "Rows": _rows,
    "Network": lambda record: record.rename(ramps="bins"),
    "Space": lambda record: record.rename(squashed="clipped"),
    "Tuning": lambda record: record.rename(
        k_accuracy="k_score", validation_accuracy="validation_score"
    ),
}
