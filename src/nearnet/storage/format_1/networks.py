"""What has changed since format 1 in the perceptrons and `nn.Model`."""

from nearnet.storage.description import MigrationStep, Record


def _classifier(record: Record) -> None:
    record.fields["parameters"]["precision"] = "float32"


STEPS: dict[str, MigrationStep] = {"MLPClassifier": _classifier}
