"""What has changed since format 1 in the perceptrons and `nn.Model`."""

from nearnet.storage.description import Record, Step


def _classifier(record: Record) -> None:
    record.fields["parameters"]["precision"] = "float32"


STEPS: dict[str, Step] = {"MLPClassifier": _classifier}
