"""What has changed since format 1 in a table's columns."""

from nearnet.storage.description import MigrationStep, Record


def _schema(record: Record) -> None:
    record.fields["labelled"] = False


def _column(record: Record) -> None:
    """Nothing was recorded as assumed, -999 was a number, and two-digit years ended with 2039."""
    record.fields.update(assumed="", zone="", latest=25_566.0, placeholders=False)


STEPS: dict[str, MigrationStep] = {"Schema": _schema, "Column": _column}
