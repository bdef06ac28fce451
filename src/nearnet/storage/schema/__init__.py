"""Every kind of record that a model file can hold. Loading builds no other class."""

from nearnet.storage.schema import (
    columns,
    encoders,
    inspection,
    neighbors,
    networks,
    tabular,
    values,
)

_FAMILIES = (columns, encoders, inspection, neighbors, networks, tabular, values)
KINDS = {kind.name: kind for family in _FAMILIES for kind in family.KINDS}
