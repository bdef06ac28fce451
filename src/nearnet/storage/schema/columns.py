"""The stored names of a table's columns."""

from nearnet.storage.schema.kind import Kind

KINDS = (
    Kind("Schema", "tables.schema.schema.Schema", "names columns left_out missing_marks labelled"),
    Kind(
        "Column",
        "tables.schema.columns.Column",
        "name kind format unit levels low high typical spread missing symbols assumed zone latest "
        "placeholders",
    ),
    Kind("LeftOut", "tables.schema.columns.LeftOut", "name reason identifier"),
)
