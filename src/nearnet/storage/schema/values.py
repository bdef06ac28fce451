"""The stored names of other libraries' objects."""

from nearnet.storage.schema.kind import Kind

KINDS = (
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
)
