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
    Kind(
        "NgramEncoder",
        "tabular.text.encoder.NgramEncoder",
        "vocabulary linear hidden output bias is_coded",
    ),
    Kind("Vocabulary", "tabular.text.vocabulary.Vocabulary", "column hashes weights"),
    Kind(
        "EmbeddingEncoder", "tabular.text.embedding.EmbeddingEncoder", "model column centre scale"
    ),
    Kind(
        "TextModel",
        "tabular.text.pretrained.TextModel",
        "name revision graph checksum pools_first_token",
    ),
    Kind(
        "TextMember",
        "tabular.text.encoder.TextMember",
        "task columns weights bias scale offset ngrams",
    ),
    Kind(
        "TrainingTexts",
        "tabular.text.similar.TrainingTexts",
        "content edges is_binary targets numbers",
    ),
)
