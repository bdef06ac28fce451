import sys

import polars as pl
import pytest

from nearnet import TableClassifier, read_table
from nearnet.base.errors import NearnetError
from nearnet.base.forks import require_polars
from tests.base.forking import succeeds_in_a_child

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux names a process's threads")
def test_a_child_is_told_that_polars_would_hang():
    def check():
        with pytest.raises(NearnetError, match="cannot count in a process that was forked"):
            require_polars("count")
        with pytest.raises(NearnetError, match="cannot fit a table"):
            TableClassifier().fit([[0], [1]], [0, 1])
        with pytest.raises(NearnetError, match=r"cannot read rows\.csv in a process"):
            read_table("rows.csv")

    pl.LazyFrame({"a": [1, 2]}).select(pl.col("a") * 2).collect()
    assert succeeds_in_a_child(check)
    require_polars("count")
