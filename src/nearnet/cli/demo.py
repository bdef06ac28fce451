"""`nearnet demo`: the two Iris experiments, as tables and plots."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nearnet.cli.files import check_outputs
from nearnet.cli.options import Overwrite

if TYPE_CHECKING:
    from rich.console import Console

    from nearnet.base.types import Array
    from nearnet.nn import History

K = 10
SHOWN_K = 1, 3, 5, K, 20, 40, 80, 119
SPLIT_SEED = 42
PLOTS = "accuracy-against-k", "decision-regions", "learning-curves"


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where the plots go.")
    ] = Path("nearnet-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Run both Iris experiments, neighbours and network, and save their plots.

    Example: nearnet demo -o plots
    """
    from rich.console import Console

    output.mkdir(parents=True, exist_ok=True)
    console = Console(markup=False, highlight=False, emoji=False)
    plots = [output / f"{name}.png" for name in PLOTS]
    check_outputs([(plot, "plot") for plot in plots], [], overwrite)
    _show_neighbours(console, plots[:2])
    _show_network(console, plots[2])
    console.print("\nPlots", style="bold")
    console.print(*plots, sep="\n", soft_wrap=True)
    console.print("\nHow they work", style="bold")
    console.print("docs/neighbours.md        from ten lines of NumPy to the exact search")
    console.print("docs/backpropagation.md   each layer's gradient, derived and checked")


def _show_neighbours(console: "Console", plots: list[Path]) -> None:
    from sklearn import neighbors
    from sklearn.datasets import load_iris
    from sklearn.model_selection import train_test_split

    from nearnet import KNeighborsClassifier, sweep_k
    from nearnet.evaluation.plots import decision_regions
    from nearnet.report.terminal import plain_table
    from nearnet.report.wording import decimal

    iris = load_iris()
    X_train, X_test, y_train, y_test = train_test_split(
        iris.data[:, :2], iris.target, test_size=0.2, random_state=SPLIT_SEED
    )
    console.print(f"1. Nearest neighbours on Iris's first two features, k = {K}\n", style="bold")
    ours = KNeighborsClassifier(K).fit(X_train, y_train)
    theirs = neighbors.KNeighborsClassifier(K).fit(X_train, y_train)
    scores = [
        [name, _tally(model.predict(X_train) == y_train), _tally(model.predict(X_test) == y_test)]
        for name, model in (("nearnet", ours), ("scikit-learn", theirs))
    ]
    console.print(plain_table(["Accuracy", "Training", "Test"], scores))
    console.print(
        "\nRows often tie for tenth place. nearnet shares the vote among them;\n"
        "scikit-learn takes whichever its search meets first.\n"
    )

    curve = sweep_k(X_train, y_train, X_test, y_test, k=range(1, len(X_train)))
    assert curve.test is not None
    lines = [
        [str(k), *(decimal(one[k - 1]) for one in (curve.train, curve.leave_one_out, curve.test))]
        for k in sorted({*SHOWN_K, curve.best_k})
    ]
    console.print(plain_table(["k", "Training", "Leave-one-out", "Test"], lines, names=0))
    console.print(f"\nLeave-one-out on the training rows picks k = {curve.best_k}.")

    curve.plot(plots[0])
    names = iris.target_names, iris.feature_names
    decision_regions(ours.predict, X_train, y_train, *names, plots[1])


def _show_network(console: "Console", plot: Path) -> None:
    from nearnet.report.terminal import plain_table
    from nearnet.report.wording import decimal

    console.print("\n2. A 4-100-3 network on all four features, SGD at 0.001\n", style="bold")
    history, right = train_network(seed=0)
    lines = [
        [str(epoch), decimal(loss), decimal(accuracy)]
        for epoch, loss, accuracy in zip(
            history.epochs, history.loss, history.accuracy, strict=True
        )
    ]
    console.print(plain_table(["Epoch", "Loss", "Accuracy"], lines, names=0))
    console.print(f"\nTest accuracy {_tally(right)}")
    history.plot(plot)


def train_network(seed: int) -> tuple["History", "Array"]:
    """Run the second experiment. Return its history, and which test rows it gets right."""
    from sklearn.datasets import load_iris
    from sklearn.model_selection import train_test_split

    from nearnet import nn

    X, y = load_iris(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.3, stratify=y, random_state=SPLIT_SEED
    )
    model = nn.Model(
        [nn.Linear(4, 100, init="uniform"), nn.ReLU(), nn.Linear(100, 3, init="uniform")],
        loss=nn.CrossEntropy(),
        optimizer=nn.SGD(lr=1e-3),
        random_state=seed,
    )
    history = model.fit(X_train, y_train, epochs=500, log_every=50, verbose=False)
    return history, model.predict(X_test) == y_test


def _tally(right: "Array") -> str:
    return f"{right.mean():.3f} ({right.sum()}/{len(right)})"
