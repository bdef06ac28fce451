"""The look that all plots share. Importing this module imports matplotlib."""

from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Self

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from nearnet.base.errors import NearnetError
from nearnet.base.files import replacing

INK = "#334155"
# The commands recognise their own plots by this metadata, and replace no others unasked.
_SIGNATURES = {ending: {"Creator": "Drawn by nearnet"} for ending in ("png", "svg", "pdf")}


class Canvas(Figure):
    """A figure that pyplot does not track, so that it needs no screen and no closing."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def panel(self, position: int, x_label: str, y_label: str) -> Axes:
        """Add axes at a three-digit subplot position."""
        axes = self.add_subplot(position)
        axes.set_xlabel(x_label, color=INK)
        axes.set_ylabel(y_label, color=INK)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color("#94a3b8")
        axes.tick_params(which="both", color="#94a3b8", labelcolor=INK)
        axes.grid(color="#e2e8f0")
        axes.set_axisbelow(True)
        return axes

    def finish(self, path: str | PathLike[str] | None = None) -> Self:
        """Add a legend, and save to any `path` in the format that its ending names."""
        marks = {
            name: mark
            for axes in self.axes
            for mark, name in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        if marks:
            # One legend above the panels can hide no curve.
            self.legend(marks.values(), marks, loc="outside upper center", ncols=5, frameon=False)
        # Names come from users' data, where a pair of dollar signs is not a formula.
        for text in self.findobj(Text):
            text.set_parse_math(False)
        if path is not None:
            ending = Path(path).suffix.lower().removeprefix(".") or "png"
            if ending not in self.canvas.get_supported_filetypes():
                raise NearnetError(f"cannot write {path}: a plot ends in .png, .svg or .pdf")
            with replacing(path) as scratch:
                self.savefig(scratch, format=ending, dpi=150, metadata=_SIGNATURES.get(ending))
        return self

    def _repr_png_(self) -> bytes:
        """Let a notebook show the figure."""
        picture = BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()
