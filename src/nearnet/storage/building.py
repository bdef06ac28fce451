"""From a description's records to the objects that the schema declares, with each type checked."""

from dataclasses import is_dataclass
from functools import cache, partial
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from nearnet.storage.description import Record, map_records
from nearnet.storage.schema import KINDS

_annotations = cache(get_type_hints)


class UnknownKindError(ValueError):
    """The file holds something that this release has never heard of."""


def build(description: Any, to_predict: bool = False) -> Any:
    """Return the model. With `to_predict`, a table model gives only its `TablePredictor`."""
    return map_records(partial(_build, to_predict=to_predict), description)


def is_model(model: Any) -> bool:
    """Tell a whole model, or a pipeline that ends in one, from a part such as an encoder."""
    if KINDS["Pipeline"].holds(type(model)):
        return bool(model.steps) and is_model(model.steps[-1][1])
    answers = any(hasattr(type(model), name) for name in ("predict", "kneighbors"))
    return answers and type(model).__module__.startswith("nearnet.") and not is_dataclass(model)


def construct(estimator: Any, parameters: dict[str, Any]) -> Any:
    """Return an unfitted estimator whose parameters are valid."""
    from nearnet.base.sklearn_private import check_parameters

    try:
        model = estimator(**parameters)
    except TypeError:
        raise UnknownKindError(estimator.__name__) from None
    check_parameters(model)
    return model


def _build(record: Record, to_predict: bool) -> Any:
    kind = KINDS.get(record.kind)
    if kind is None or not record.fields.keys() <= kind.attributes.keys():
        raise UnknownKindError(record.kind)
    cls = kind.record_class()
    # No field takes its class's default, so that changing a default never changes a saved model.
    for stored, name in kind.attributes.items():
        if stored not in record.fields:
            raise ValueError(f"its {kind.name} has no {stored}")
        if not _conforms(value := record.fields[stored], _annotations(cls)[name]):
            raise ValueError(f"{kind.name}.{stored} cannot be {type(value).__name__}")
    built = cls(**{kind.attributes[stored]: value for stored, value in record.fields.items()})
    if to_predict and hasattr(built, "restore_to_predict"):
        return built.restore_to_predict()
    return built.restore() if kind.stands_for else built


def _conforms(value: Any, annotation: Any) -> bool:
    """Tell whether a value is what an annotation such as `tuple[Array, ...] | None` says."""
    if annotation is Any or type(value) is annotation:
        return True
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return any(_conforms(value, choice) for choice in arguments)
    if origin is Literal:
        return isinstance(value, str | int) and value in arguments
    if hasattr(origin, "__value__"):
        return _conforms(value, origin.__value__)
    if not isinstance(value, int | float if origin is float else origin):
        return False
    if isinstance(value, dict) and arguments:
        return all(_conforms(pair, tuple[*arguments]) for pair in value.items())  # type: ignore[valid-type]
    if isinstance(value, tuple) and arguments and arguments[-1] is not ...:
        return len(value) == len(arguments) and all(map(_conforms, value, arguments))
    if isinstance(value, list | tuple | set) and arguments:
        return all(_conforms(item, arguments[0]) for item in value)
    return True
