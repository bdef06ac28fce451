"""The stored names of the encoders, which turn columns into features."""

from nearnet.storage.schema.kind import Kind

KINDS = (
    Kind(
        "Encoding",
        "tables.encoders.encoding.Encoding",
        "centres scales flagged cyclic periods tables ranked knots heights",
    ),
)
