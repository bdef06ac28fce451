"""What has changed since format 1 in the neighbour estimators and their shards."""

from nearnet.storage.description import MigrationStep, Record


def _classifier(record: Record) -> None:
    """Its rows had no weights and never changed, and its class weights were a parameter only."""
    fields = record.fields
    fields |= {"numbers": None, "next_number": len(fields["codes"]), "weights": None}
    fields["bit_columns"] = None
    fields["class_weight"] = fields["parameters"].get("class_weight")


STEPS: dict[str, MigrationStep] = {
    "KNeighborsClassifier": _classifier,
    "KNeighborsClassifierCV": _classifier,
}
