"""What a section of the page is, and what each is made from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from matplotlib.figure import Figure

from nearnet.auto.adapter import adapt
from nearnet.auto.assessment import Evaluation
from nearnet.report.grid import Grid
from nearnet.report.listings import Listing
from nearnet.tabular.inspection.inspector import Inspector

if TYPE_CHECKING:
    from nearnet.auto.training import TrainingResult


class Section(NamedTuple):
    """`note` says how to read the listing, grid or chart."""

    title: str
    note: str
    listing: Listing | None = None
    grid: Grid | None = None
    chart: Figure | None = None


@dataclass
class Subject:
    """What the page is about: an `evaluation`, and the `training` that it may be part of."""

    evaluation: Evaluation
    training: "TrainingResult | None"

    def __post_init__(self) -> None:
        self.model = adapt(self.training.model if self.training else self.evaluation.model)
        state = self.model.state
        self.inspector = Inspector(state) if state and state.profile else None
        self.id_column = self.model.id_column if self.training else self.evaluation.id_column
