import numpy as np
import pytest

from nearnet.base.errors import NearnetError
from nearnet.evaluation import plots


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_accuracy_is_drawn_in_order_of_k_with_the_best_marked():
    figure = plots.against_k("accuracy", [5, 1, 3], {"training": [0.7, 1, 0.8], "test": None}, 3)
    curve, mark = figure.axes[0].lines
    assert curve.get_xydata().tolist() == [[1, 1], [3, 0.8], [5, 0.7]]
    assert list(mark.get_xdata()) == [3, 3]
    assert legend_of(figure) == ["training", "best k = 3"]


def test_a_name_keeps_its_colour_in_both_panels():
    figure = plots.learning_curves([1, 2], {"a": [2, 1], "b": [3, 2]}, {"b": [0.5, 0.6]})
    losses, accuracies = figure.axes
    assert losses.lines[1].get_color() == accuracies.lines[0].get_color()
    assert legend_of(figure) == ["a", "b"]


def test_a_panel_without_curves_is_left_out():
    figure = plots.learning_curves([1], {"training": [2]}, {"training": []})
    assert [axes.get_ylabel() for axes in figure.axes] == ["loss"]


def test_names_are_not_formulas_and_a_notebook_gets_a_picture():
    points = np.array([[0.0, 0], [1, 1]])
    figure = plots.decision_regions(
        lambda rows: (rows[:, 0] > 0.5).astype(int), points, np.arange(2), ["$x^$", "b"], "$$"
    )
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert legend_of(figure) == ["$x^$", "b"]


def test_the_ending_chooses_the_format(tmp_path):
    plots.against_k("accuracy", [1], {"test": [1.0]}, path=tmp_path / "curve.SVG")
    with pytest.raises(NearnetError, match=r"ends in \.png"):
        plots.against_k("accuracy", [1], {"test": [1.0]}, path=tmp_path / "curve.csv")
    [written] = tmp_path.iterdir()
    assert "<svg" in written.read_text()
