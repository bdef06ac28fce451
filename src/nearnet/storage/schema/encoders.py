"""The stored names of the encoders, which turn columns into features."""

from nearnet.storage.schema.kind import Kind

KINDS = (
    Kind("Encoding", "tables.encoders.encoding.Encoding", "numbers cycles categories texts ranks"),
    Kind("NumberEncoder", "tables.encoders.numbers.NumberEncoder", "centres scales flagged"),
    Kind("CycleEncoder", "tables.encoders.dates.CycleEncoder", "columns periods"),
    Kind("CategoryEncoder", "tables.encoders.categories.CategoryEncoder", "tables"),
    Kind(
        "RankEncoder", "tables.encoders.ranks.RankEncoder", "columns centres scales knots heights"
    ),
)
