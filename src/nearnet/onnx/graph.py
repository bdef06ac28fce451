"""Writing ONNX graphs as ordinary arithmetic."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from nearnet import __version__
from nearnet.base.errors import NearnetError

# Not the newest, which runtimes would reject.
IR_VERSION = 8
OPSETS = {"": 18, "ai.onnx.ml": 3}
MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the nodes

_RESULT_TYPES: dict[str, DTypeLike] = {
    **dict.fromkeys(("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), bool),
    **dict.fromkeys(("ArgMax", "LabelEncoder", "NonZero", "Shape"), np.int64),
}


def _operator(name: str, flipped: bool = False) -> Callable[["Value", Any], "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        # onnxruntime drops a factor that is 1 in float32, or a term that is 0, even from float64.
        if name in ("Add", "Sub") and not flipped and _is_nearly(0, other):
            return self.op("Sum", other if name == "Add" else -other)
        if name in ("Mul", "Div") and _is_nearly(1, other):
            self, other = self * 2, other * (0.5 if name == "Mul" else 2)
        return self.graph.op(name, *((other, self) if flipped else (self, other)))

    return apply


def _is_nearly(number: int, other: Any) -> bool:
    return not isinstance(other, Value) and np.size(other) == 1 and 0 < abs(other - number) < 1e-6


class Value:
    """A tensor in a graph. Arithmetic with it adds nodes to the graph."""

    # Makes NumPy leave `array * value` to this class.
    __array_ufunc__ = None

    def __init__(self, graph: "Graph", name: str, dtype: DTypeLike) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("Add", "Sub", "Mul", "Div"))
    __pow__, __matmul__, __and__ = map(_operator, ("Pow", "MatMul", "And"))
    __lt__, __le__ = map(_operator, ("Less", "LessOrEqual"))
    __gt__, __ge__ = map(_operator, ("Greater", "GreaterOrEqual"))
    __rsub__, __rtruediv__ = _operator("Sub", flipped=True), _operator("Div", flipped=True)

    def op(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.op(operator, self, *others, **attributes)

    def astype(self, dtype: DTypeLike) -> "Value":
        if self.dtype == dtype:
            return self
        return Value(self.graph, self.op("Cast", to=_element_type(dtype)).name, dtype)

    def sum(self, axis: int = -1, keep: bool = True) -> "Value":
        return self.op("ReduceSum", [axis], keepdims=keep)

    def max(self, axis: int = -1, keep: bool = True) -> "Value":
        return self.op("ReduceMax", [axis], keepdims=keep)

    def take(self, places: Any, axis: int = 0) -> "Value":
        return self.op("Gather", places, axis=axis)

    def choose(self, if_true: Any, if_false: Any) -> "Value":
        return self.op("Where", if_true, if_false)

    def smallest(self, k: int) -> tuple["Value", "Value"]:
        """Return the k smallest values, in order, and their places."""
        values, places = self.graph.node("TopK", [self, [k]], [self.dtype, np.int64], largest=0)
        return values, places


class Graph:
    """A graph being written. Operands that are not a `Value` become constants.

    An array keeps its type, a list is int64, and a number takes the type of the other operands.
    """

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[str, Any] = {}
        self._taken: set[str] = set()
        self._names = (name for n in count() if (name := f"/{n}") not in self._taken)

    def reserve(self, *outputs: str) -> None:
        """Keep these names from the inputs."""
        self._taken.update(outputs)

    def input(self, name: str, dtype: DTypeLike, *shape: int, about: str = "") -> Value:
        """Add an input with any number of rows, before any node. A name in use gains a `_`."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        self._inputs.append(_declare(value := Value(self, name, dtype), ["rows", *shape], about))
        return value

    def constant(self, array: Any, dtype: DTypeLike | None = None) -> Value:
        array = np.asarray(array, dtype)
        self._constants[name := next(self._names)] = array
        return Value(self, name, array.dtype)

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        typed = inputs[1:] if operator == "Where" else inputs
        dtype = next((one.dtype for one in typed if hasattr(one, "dtype")), np.float64)
        given = [self.constant(one, dtype) if np.isscalar(one) else one for one in inputs]
        return self.node(operator, given, [_RESULT_TYPES.get(operator, dtype)], **attributes)[0]

    def node(
        self, operator: str, inputs: Sequence[Any], dtypes: Sequence[DTypeLike], **attributes: Any
    ) -> list[Value]:
        inputs = [self.constant(one, np.int64) if type(one) is list else one for one in inputs]
        names = [(one if isinstance(one, Value) else self.constant(one)).name for one in inputs]
        outputs = [Value(self, next(self._names), dtype) for dtype in dtypes]
        self._nodes.append(
            helper.make_node(operator, names, [one.name for one in outputs], **attributes)
        )
        return outputs

    def scan(self, body: Callable[..., Sequence[Value]], *inputs: Value) -> list[Value]:
        """Run `body` on each slice of the inputs along their first axis, and stack its results."""
        slices = [Value(self, next(self._names), one.dtype) for one in inputs]
        outside, self._nodes = self._nodes, []
        results = body(*slices)
        loop = helper.make_graph(
            self._nodes, next(self._names), [*map(_declare, slices)], [*map(_declare, results)]
        )
        self._nodes = outside
        dtypes = [one.dtype for one in results]
        return self.node("Scan", inputs, dtypes, body=loop, num_scan_inputs=len(inputs))

    def serialised(
        self, outputs: Mapping[str, tuple[Value, Sequence[int]]], metadata: dict[str, str]
    ) -> bytes:
        """Return the file, given each output's value and the shape of one of its rows."""
        check_size(sum(array.nbytes for array in self._constants.values()))
        declared = []
        for name, (value, shape) in outputs.items():
            self._nodes.append(helper.make_node("Identity", [value.name], [name]))
            declared.append(_declare(Value(self, name, value.dtype), ["rows", *shape]))
        domains = {node.domain for node in self._nodes}
        model = helper.make_model(
            helper.make_graph(self._nodes, "nearnet", self._inputs, declared),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid(name, OPSETS[name]) for name in sorted(domains)],
            producer_name="nearnet",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        for name, array in self._constants.items():
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        return bytes(model.SerializeToString())


def check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise refusal(f"{size / 2**30:.1f} GiB of arrays", "an ONNX file holds 2 GiB at most")


def refusal(what: str, why: str) -> NearnetError:
    return NearnetError(f"cannot export {what}: {why}")


def _element_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _declare(
    value: Value, shape: Sequence[str | int] | None = None, about: str = ""
) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, _element_type(value.dtype), shape, about)
