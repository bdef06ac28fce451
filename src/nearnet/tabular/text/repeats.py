"""Rows that share a text, which must not be split between learning and scoring."""

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.splits import fingerprints
from nearnet.tables.schema.schema import Schema, Typed


def by_text(schema: Schema, typed: Typed, prints: Array) -> Array:
    """Return the rows' `prints`, but with one print for all the rows of a text.

    Only the column of the longest texts counts. An empty text joins no rows, and nor does one as
    common as "No comment", since new rows will have it too.
    """
    if not schema.textual:
        return prints
    place = int(np.argmax([column.typical for column in schema.textual]))
    common = np.array(["", *schema.textual[place].levels], object)[:, np.newaxis]
    own = fingerprints(typed.texts[:, place : place + 1])
    return np.where(np.isin(own, fingerprints(common)), prints, own)
