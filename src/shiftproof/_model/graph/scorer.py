"""Runs a model's graph on a few dicts, which is several times faster than making a frame."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..._typing import Floats
from ..flow import encodings, unknown_part
from ..model import Model
from .nodes import Node
from .records import READERS, Records, Unusual
from .terms import trace

_scorers: WeakKeyDictionary[Model, "_Scorer | None"] = WeakKeyDictionary()


def quick_predictions(model: Model, records: Records) -> Floats | None:
    """The model's predictions, or None if it or the records need the reader of frames."""
    if model not in _scorers:
        _scorers[model] = _Scorer(model) if _is_plain(model) else None
    scorer = _scorers[model]
    try:
        lines = None if scorer is None else scorer.run(records)
    except Unusual:
        return None
    return lines if lines is None else lines[0] if model.classes is None else lines.T


def _is_plain(model: Model) -> bool:
    """Whether the model has a graph, and no column whose times must be moved to its zone."""
    codings = (coding for encoding in encodings(model) for coding in encoding.codings)
    return unknown_part(model) is None and not any(getattr(c, "zone", None) for c in codings)


class _Scorer:
    """The nodes as functions. The place after the last node's holds the records."""

    def __init__(self, model: Model) -> None:
        output = trace(model)
        nodes = output.graph.needed_for([output])
        self.output = output.index
        self.constants: list[Any] = [None] * (self.output + 2)
        self.steps = []
        for index, node in nodes.items():
            if node.operation == "Constant":
                self.constants[index] = node.setting
            else:
                self.steps.append((index, _function(node), node.inputs or (-1,)))

    def run(self, records: Records) -> Floats:
        results = self.constants.copy()
        results[-1] = records
        result_of = results.__getitem__
        for index, function, inputs in self.steps:
            results[index] = function(*map(result_of, inputs))
        lines: Floats = results[self.output]
        return lines


def _function(node: Node) -> Callable[..., Any]:
    if node.operation in _FUNCTIONS:
        return _FUNCTIONS[node.operation]
    return (_WITH_SETTING | READERS)[node.operation](node.setting)


def _softmax(scores: Floats) -> Floats:
    """As SciPy's, whose checks take longer than the sum."""
    weights = np.exp(scores - np.maximum.reduce(scores))
    return np.asarray(weights / np.add.reduce(weights))


def _finder(setting: tuple[Floats, int, int]) -> Callable[[Floats], Any]:
    """Finds the position of each value among the known ones, counted from ``first``."""
    known, first, otherwise = setting
    positions = {value: position for position, value in enumerate(known.tolist(), first)}

    def find(values: Floats) -> Any:
        found = [positions.get(value, otherwise) for value in values.ravel().tolist()]
        return np.array(found).reshape(values.shape)

    return find


def _within(setting: tuple[str, float, float], values: Floats) -> Floats:
    _, low, high = setting
    if not all(low <= value < high for value in values[0].tolist()):
        raise Unusual
    return values


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Mod": np.fmod,
    "Max": np.maximum,
    "Min": np.minimum,
    "Exp": np.exp,
    "Log": np.log,
    "Sin": np.sin,
    "Sqrt": np.sqrt,
    "Floor": np.floor,
    "Round": np.rint,
    "Less": np.less,
    "Greater": np.greater,
    "Equal": np.equal,
    "IsNaN": np.isnan,
    "Where": np.where,
    "MatMul": np.dot,
    "Softmax": _softmax,
    "SumOfLines": np.add.reduce,
    "LargestOfLines": np.maximum.reduce,
    "Transpose": np.ndarray.transpose,
    "Gather": lambda table, positions: table.take(positions, 0),
    "Concat": lambda *blocks: np.concatenate(blocks),
    "Zeros": lambda records: np.zeros((1, len(records))),
}
_WITH_SETTING: dict[str, Callable[[Any], Callable[..., Any]]] = {
    "Cast": lambda dtype: lambda values: values.astype(dtype),
    "Find": _finder,
    "Within": lambda setting: partial(_within, setting),
    "Trees": lambda term: lambda matrix: term.sums(matrix).T,
}
