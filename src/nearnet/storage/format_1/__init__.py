"""The migration of a format-1 description to the present format, before any class is built.

A step is listed under a kind's name in format 1, and edits one such record in place. The records
inside it have had their steps already. Steps use NumPy and no class of a model, so that they stay
right however those classes change.
"""

from typing import Any

from nearnet.storage.description import Record, map_records
from nearnet.storage.format_1 import columns, encoders, neighbors, networks, tabular

_FAMILIES = (columns, encoders, neighbors, networks, tabular)


def migrate(description: Any) -> Any:
    return map_records(_migrated, description)


def _migrated(record: Record) -> Record:
    kind = record.kind
    for family in _FAMILIES:
        if kind in family.STEPS:
            family.STEPS[kind](record)
    return record
