"""Finding a model's columns in a new table: by name, or by position if it has no names."""

from collections.abc import Sequence

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Data
from nearnet.tables.cells import Cells, as_lists
from nearnet.tables.frames import as_frame, match_names, names_of, positions
from nearnet.tables.phrases import counted, listed


class Locator:
    """Knows all the training table's `names`, and those that are `used`."""

    def __init__(self, names: Sequence[str], used: Sequence[str], labelled: bool) -> None:
        self._names, self._used = list(names), used
        self._are_numbers = "".join(names).isdecimal()
        # If numbers named the training columns, then 0, 1, 2 in a new frame are names too.
        self._by_label = self._are_numbers and (labelled or self._names != positions(len(names)))
        # A server is given the same columns again and again.
        self._last: tuple[object, list[int]] = None, []

    def cells(self, X: Data) -> list[Cells]:
        """Return the cells of each used column, as lists or as Polars series."""
        by_label = self._by_label and hasattr(X, "items")
        if lists := as_lists(X):
            labels, columns = lists
            key, places = self._last
            if key != (labels, by_label):
                names = names_of(labels, by_label)
                # Records and vectors must first be spread over columns of their own.
                is_nested = any(np.iterable(it[0]) and not isinstance(it[0], str) for it in columns)
                is_flat = not is_nested or set(self._used) <= set(names)
                places = self._places(names, by_label) if is_flat else []
                self._last = (labels, by_label), places
            if places:
                return [columns[place] for place in places]
        frame = as_frame(X, by_label)
        return [frame.to_series(place) for place in self._places(frame.columns, by_label)]

    def _places(self, names: list[str], by_label: bool) -> list[int]:
        found, places = self.locate(names, by_label), {name: at for at, name in enumerate(names)}
        return [places[found[name]] for name in self._used]

    def locate(self, names: Sequence[str], by_label: bool = False) -> dict[str, str]:
        unnamed = not by_label and list(names) == positions(len(names))
        if unnamed and len(names) == len(self._names):
            return dict(zip(self._names, names, strict=True))
        found = match_names(names, self._names)
        absent = [name for name in self._used if name not in found]
        # A file without a header may have one more column, for the target.
        if unnamed and (absent or (self._are_numbers and len(names) > len(self._names) + 1)):
            raise NearnetError(
                f"the table has no header, so its {counted(len(names), 'column')} should be the "
                f"model's {len(self._names):,}, in order: {listed(self._names)}"
            )
        if absent:
            spare = [name for name in names if name not in found.values()]
            raise NearnetError(
                f"the model needs the missing column{'s' * (len(absent) > 1)} {listed(absent)}"
                + (f"; the unused columns are {listed(spare)}" if spare else "")
                + ("; in a file, `rename=` takes one by another name" if spare else "")
            )
        return found
