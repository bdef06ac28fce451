"""`nearnet info`."""

import json as json_format
from typing import TYPE_CHECKING, Any

from nearnet.cli import options as shared
from nearnet.cli.messages import show, show_json
from nearnet.tables.phrases import counted, listed, quoted

if TYPE_CHECKING:
    from nearnet.auto.adapter import Adapter

_MOST_LISTED = 60


def info(model: shared.ModelFile, *, json: shared.Json = False) -> None:
    """Say what a saved model needs, what it answers and how well, and whether it holds rows.

    \b
    Examples:
      nearnet info churn.nearnet
      nearnet info churn.nearnet --json
    """
    from nearnet.auto.adapter import adapt

    adapter = adapt(model)
    facts = model_facts(adapter)
    stored = adapter.state and adapter.state.score
    facts |= {"score": json_format.loads(stored) if stored else None}
    facts |= {"holds_rows": adapter.rows_held > 0, "rows_held": adapter.rows_held}
    facts |= {"shards": adapter.shards and str(adapter.shards.folder)}
    if json:
        show_json(facts)
    else:
        _show(adapter, facts["score"])


def model_facts(model: "Adapter") -> dict[str, Any]:
    """Return what `--json` says of any model, under `train` too."""
    schema, rule = model.schema, model.class_rule
    labels = [] if model.classes is None else model.classes.tolist()
    weights = rule.class_weights.tolist() if rule else []
    return {
        "task": "regression" if model.classes is None else "classification",
        "target": model.target,
        "classes": model.classes,
        "features": schema.features,
        "kinds": {column.name: column.kind for column in schema.columns},
        "dropped": schema.dropped,
        "model": model.describe(),
        "positive": str(labels[rule.positive]) if rule and rule.positive is not None else None,
        "threshold": rule and rule.threshold,
        "class_weights": dict(zip(map(str, labels), weights, strict=False)) or None,
    }


def _show(model: "Adapter", score: dict[str, Any] | None) -> None:
    from nearnet.report.terminal import plain_table

    target = quoted(model.target) if model.target else "its target"
    classes = model.classes
    kind = "a number" if classes is None else f"{len(classes):,} classes: {listed(classes, 20)}"
    show(f"Predicts {target}, {kind}", f"Model: {model.describe()}")
    if classes is not None:
        show(f"Decision: {model.describe_decision() or 'the likeliest class, with no threshold'}")
    if score:
        rows = counted(score["rows"], "row")
        show(f"Score when trained on {rows}: {score['headline']} ({score['method']})")
    else:
        show("Score when trained: not recorded; `nearnet evaluate` measures one")
    if model.rows_held:
        place = f" in {model.shards.folder}" if model.shards else ""
        rows = counted(model.rows_held, "training row")
        show(f"Holds {rows}{place}, so share it only as you would the data")
    else:
        show("Holds no training rows")
    columns = model.schema.columns
    lines = [[column.name, column.kind] for column in columns[:_MOST_LISTED]]
    show("", plain_table(["Column needed", "Kind"], lines, names=2))
    if len(columns) > _MOST_LISTED:
        show(f"and {len(columns) - _MOST_LISTED:,} more, which --json lists")
