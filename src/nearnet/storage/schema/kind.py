"""The declaration of one kind of record in a model file."""

from pkgutil import resolve_name
from typing import Any


class Kind:
    """Ties the names in a file to a dataclass, so that the code can be renamed and the file not.

    `fields` lists the stored names; `stored=attribute` is a field that the class calls otherwise.
    A record that `stands_for` another class has `of(original)` and `restore()`. Classes are named
    by text, so that a file imports only the models that it holds.
    """

    def __init__(self, name: str, record: str, fields: str, stands_for: str | None = None) -> None:
        self.name, self.stands_for = name, stands_for
        self.record = f"nearnet.{record}"
        pairs = (field.partition("=") for field in fields.split())
        self.attributes = {stored: attribute or stored for stored, _, attribute in pairs}

    def record_class(self) -> Any:
        return resolve_name(self.record)

    def holds(self, cls: type) -> bool:
        """Tell whether objects of exactly this class are saved as this kind."""
        home = self.stands_for or self.record
        return home.endswith(f".{cls.__name__}") and resolve_name(home) is cls
