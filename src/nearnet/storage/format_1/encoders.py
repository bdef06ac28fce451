"""What has changed since format 1 in the encoders."""

from nearnet.storage.description import MigrationStep, Record


def _split_by_kind_of_column(encoding: Record) -> None:
    """Format 1 held every encoder's arrays in one record, and used no text."""
    old = encoding.fields
    scaling = {name: old[name] for name in ("centres", "scales")}
    ranks = {name: values[old["ranked"]] for name, values in scaling.items()}
    ranks |= {"columns": old["ranked"], "knots": old["knots"], "heights": old["heights"]}
    encoding.fields = {
        "numbers": Record("NumberEncoder", scaling | {"flagged": old["flagged"]}),
        "cycles": Record("CycleEncoder", {"columns": old["cyclic"], "periods": old["periods"]}),
        "categories": Record("CategoryEncoder", {"tables": old["tables"]}),
        "texts": (),
        "ranks": Record("RankEncoder", ranks),
    }


STEPS: dict[str, MigrationStep] = {"Encoding": _split_by_kind_of_column}
