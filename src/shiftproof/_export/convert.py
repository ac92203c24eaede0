"""A model as ONNX: the nodes of its graph, and then its decision."""

import json
from importlib import metadata
from typing import Any

import numpy as np
import onnx

from .._data.labels import label_texts
from .._data.times import as_dates
from .._errors import InputError
from .._losses.links import SMALLEST_PROBABILITY
from .._model import flow
from .._model.decision import Decision
from .._model.graph.nodes import Node, Value, column
from .._model.graph.terms import trace
from .._model.model import Model
from .._typing import Labels
from .builder import NO_DATE, Builder, Form
from .text import add_codes, add_length, add_words
from .trees import add_trees

_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "Concat": {"axis": 0},
    "Softmax": {"axis": 0},
    "Mod": {"fmod": 1},
}


def to_onnx(model: Model) -> tuple[onnx.ModelProto, dict[str, Form]]:
    """The model from raw columns to predictions, and the form of each of those columns."""
    flow.check_built_in(model, "exported")
    builder = Builder()
    for name, form in _forms(model):
        builder.input(name, form)
    predictions = trace(model)
    wanted = [predictions]
    if model.decision is not None:
        wanted.append(_merits(predictions, model.decision))
    names: dict[int, str] = {}
    for index, node in predictions.graph.needed_for(wanted).items():
        names[index] = _add(builder, node, [names[each] for each in node.inputs])
    lines, *merits = (names[each.index] for each in wanted)

    outputs: dict[str, tuple[str, Any, list[Any]]] = {}
    properties = {}
    if model.classes is None:
        outputs["prediction"] = builder.add("Reshape", lines, [-1]), np.float64, ["rows"]
    else:
        labels = output_labels(model.classes)
        decided = builder.add("Gather", labels, builder.add("ArgMax", *merits, keepdims=0))
        outputs["prediction"] = decided, labels.dtype, ["rows"]
        outputs["probabilities"] = (
            builder.add("Transpose", lines),
            np.float64,
            ["rows", len(labels)],
        )
        properties["classes"] = json.dumps(labels.tolist())
    proto = builder.finish(outputs)
    proto.producer_name, proto.producer_version = "shiftproof", metadata.version("shiftproof")
    onnx.helper.set_model_props(proto, properties)
    return proto, builder.inputs


def output_labels(classes: Labels) -> Labels:
    """The classes as ONNX gives them: truth values, numbers, or else their text."""
    labels = np.array(classes.tolist())
    return labels if labels.dtype.kind in "bif" else np.array(label_texts(classes), dtype=object)


def _forms(model: Model) -> list[tuple[str, Form]]:
    """The columns that each encoding reads, with their form."""
    forms: list[tuple[str, Form]] = []
    clock = model.blend.encoding.timeline
    for encoding in flow.encodings(model):
        for name, kind in encoding.kinds.items():
            if encoding.timeline is not None and name == encoding.time_column:
                kind = "date" if encoding.timeline.unit == "day" else "number"
            elif clock is not None and name == clock.column and clock.zone not in (None, 0, "UTC"):
                raise InputError(
                    f"The model cannot be exported, because its update reads {name!r} in UTC and "
                    "the rest on the local clock. Fit and update it on times without a zone."
                )
            forms.append((name, kind if kind == "text" or kind == "date" else "number"))
    return forms


def _merits(probabilities: Value, decision: Decision) -> Value:
    """`Decision.scores`, of which the largest wins."""
    if decision.always is not None:
        return probabilities * 0.0 + column(np.arange(len(decision.offsets)) == decision.always)
    if decision.costs is None:
        merits = probabilities.at_least(SMALLEST_PROBABILITY).log()
    else:
        merits = probabilities.mixed(decision.costs.T).at_least(SMALLEST_PROBABILITY).log() * -1.0
    return merits + column(decision.offsets)


def _add(builder: Builder, node: Node, inputs: list[str]) -> str:
    """Add a node of the graph, which may take several of ONNX."""
    setting = node.setting
    match node.operation:
        case "Constant":
            return builder.constant(setting)
        case "Numbers":
            numbers = builder.lines([builder.input(name, "number") for name in setting])
            # Zero times infinity is NaN, so that it becomes a gap.
            return builder.add("Add", numbers, builder.add("Mul", numbers, 0.0))
        case "Microseconds":
            seconds = builder.lines([builder.input(name, "date") for name in setting])
            microseconds = builder.add("Mul", builder.cast(seconds, np.float64), 1e6)
            is_gap = builder.add("Equal", seconds, NO_DATE)
            return builder.add("Where", is_gap, np.nan, microseconds)
        case "Codes":
            return add_codes(builder, *setting)
        case "Length":
            return add_length(builder, setting)
        case "Words":
            return add_words(builder, setting)
        case "Zeros":
            rows = builder.add("Shape", next(iter(builder.inputs)))
            return builder.lines([builder.add("ConstantOfShape", rows, value=np.zeros(1))])
        case "Within":
            return _within(builder, inputs[0], *setting)
        case "Trees":
            return add_trees(builder, inputs[0], setting)
        case "Find":
            known, first, otherwise = setting
            positions = {value: position for position, value in enumerate(known.tolist(), first)}
            return builder.find(inputs[0], positions, otherwise)
        case "Cast":
            return builder.cast(inputs[0], setting)
        case "SumOfLines":
            return builder.add("ReduceSum", *inputs, [0], keepdims=0)
        case "LargestOfLines":
            return builder.add("ReduceMax", *inputs, [0], keepdims=0)
    return builder.add(node.operation, *inputs, name=None, **_ATTRIBUTES.get(node.operation, {}))


def _within(builder: Builder, times: str, name: str, low: float, high: float) -> str:
    """The times, unless one is a gap or outside the calendar.

    ONNX has no way to raise an error but to read outside a table. The runtime then names the node.
    """
    message = f"Every row needs a time in the column {name!r}"
    if np.isfinite(low):
        first, last = as_dates(np.array([low, high - 1])).dt.date()
        message += f", in seconds since 1970, from {first} to {last}"
    from_low = builder.add("GreaterOrEqual", times, low)
    is_inside = builder.add("And", from_low, builder.add("Less", times, high))
    zeros = builder.add("Gather", [0.0], builder.add("Where", is_inside, 0, 1), name=message)
    return builder.add("Add", times, zeros)
