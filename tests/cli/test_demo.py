import numpy as np
from matplotlib.image import imread
from typer.testing import CliRunner

from nearnet.cli.app import app
from nearnet.cli.demo import train_network


def test_both_experiments_are_printed_and_plotted(tmp_path):
    result = CliRunner().invoke(app, ["demo", "-o", str(tmp_path / "plots")])
    assert result.exit_code == 0
    lines = [line.split() for line in result.stdout.splitlines() if line.strip()]
    scores = {line[0]: line[1:] for line in lines if line[-1].endswith("/30)")}
    assert scores["nearnet"] == ["0.808", "(97/120)", "0.800", "(24/30)"]
    assert scores["scikit-learn"][2:] == ["0.800", "(24/30)"]

    figures = [line for line in lines if line[0].isdecimal()]
    sweep = {int(k): rest for k, *rest in figures[:-10]}
    assert {1, 10, 119} < set(sweep)
    assert (len(sweep) < 10, sweep[10][::2]) == (True, ["0.808", "0.800"])
    assert [int(line[0]) for line in figures[-10:]] == list(range(50, 501, 50))
    assert {"docs/neighbours.md", "docs/backpropagation.md"} < {line[0] for line in lines}

    pictures = [imread(path) for path in (tmp_path / "plots").iterdir()]
    assert [picture.std() > 0.05 for picture in pictures] == [True] * 3


def test_the_network_does_as_well_as_plain_numpy_over_many_seeds():
    runs = [train_network(seed) for seed in range(50)]
    assert 0.2 < np.median([history.loss[-1] for history, _ in runs]) < 0.28
    assert np.median([right.mean() for _, right in runs]) > 0.9
