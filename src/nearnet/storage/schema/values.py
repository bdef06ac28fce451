"""The stored names of other libraries' objects."""

from nearnet.storage.schema.kind import Kind

KINDS = (
    Kind(
        "Pipeline",
        "storage.saved_pipeline.SavedPipeline",
        "steps",
        stands_for="sklearn.pipeline.Pipeline",
    ),
    Kind("Scaler", "storage.saved_pipeline.SavedScaler", "name parameters fitted inner output"),
    Kind(
        "csr_array",
        "storage.saved_values.SavedSparse",
        "width starts columns values",
        stands_for="scipy.sparse.csr_array",
    ),
    Kind(
        "Generator",
        "storage.saved_values.SavedGenerator",
        "state",
        stands_for="numpy.random.Generator",
    ),
    Kind(
        "RandomState",
        "storage.saved_values.SavedRandomState",
        "state",
        stands_for="numpy.random.RandomState",
    ),
    Kind("date", "storage.saved_values.SavedDate", "text", stands_for="datetime.date"),
    Kind(
        "datetime",
        "storage.saved_values.SavedDatetime",
        "text zone",
        stands_for="datetime.datetime",
    ),
    Kind(
        "Timestamp",
        "storage.saved_values.SavedTimestamp",
        "text zone",
        stands_for="pandas.Timestamp",
    ),
    Kind(
        "Interval",
        "storage.saved_values.SavedInterval",
        "left right closed",
        stands_for="pandas.Interval",
    ),
)
