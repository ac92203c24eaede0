"""An ONNX graph under construction, whose inputs are a table's columns."""

from typing import Any, Literal

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .._errors import InputError

Form = Literal["number", "text", "date"]

OUTPUTS = ("prediction", "probabilities")
# A gap among dates, which is what NumPy makes of NaT.
NO_DATE = np.iinfo(np.int64).min
DTYPES: dict[Form, Any] = {"number": np.float64, "text": object, "date": np.int64}
# The first versions that have trees and tables of doubles. Only free text needs the last domain.
_OPSETS = {"": 21, "ai.onnx.ml": 5, "com.microsoft": 1}
_DOMAINS = {
    "LabelEncoder": "ai.onnx.ml",
    "TreeEnsemble": "ai.onnx.ml",
    "Tokenizer": "com.microsoft",
}
_IR_VERSION = 10


class Builder:
    """Collects nodes. A value is known by its name."""

    def __init__(self) -> None:
        self.inputs: dict[str, Form] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def input(self, column: str, form: Form) -> str:
        """The input for a column, which holds one value for each row."""
        if column in OUTPUTS:
            raise InputError(
                f"The model cannot be exported, because its column {column!r} has the name of an "
                "output. Rename the column and fit again."
            )
        if self.inputs.setdefault(column, form) != form:
            raise InputError(
                f"The model cannot be exported, because one part reads {column!r} as a {form} and "
                f"another as a {self.inputs[column]}. Update it with that column as in training."
            )
        return column

    def constant(self, value: Any) -> str:
        name = f"shiftproof/constant {len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add(self, operation: str, *inputs: Any, name: str | None = None, **attributes: Any) -> str:
        """Add a node and return its result. An input that is no name becomes a constant."""
        return self.add_several(operation, 1, *inputs, name=name, **attributes)[0]

    def add_several(
        self, operation: str, count: int, *inputs: Any, name: str | None = None, **attributes: Any
    ) -> list[str]:
        """The same for a node with several results."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        results = [f"shiftproof/{operation} {len(self._nodes)}.{k}" for k in range(count)]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = numpy_helper.from_array(value)
        domain = _DOMAINS.get(operation)
        node = helper.make_node(operation, names, results, name, domain=domain, **attributes)
        self._nodes.append(node)
        return results

    def lines(self, vectors: list[str]) -> str:
        """Values with an entry for each row, as the lines of one matrix."""
        joined = vectors[0] if len(vectors) == 1 else self.add("Concat", *vectors, axis=0)
        return self.add("Reshape", joined, [len(vectors), -1])

    def cast(self, values: str, dtype: Any) -> str:
        return self.add("Cast", values, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def find(self, values: str, known: dict[Any, int], otherwise: int) -> str:
        """The number that ``known`` has for each value, or else ``otherwise``."""
        if not known:
            zeros = self.add("ConstantOfShape", self.add("Shape", values))
            return self.add("Add", self.cast(zeros, np.int64), otherwise)
        keys = list(known)
        return self.add(
            "LabelEncoder",
            values,
            keys_tensor=np.array(keys, dtype=object if isinstance(keys[0], str) else None),
            values_tensor=np.array(list(known.values()), dtype=np.int64),
            default_tensor=np.array([otherwise], dtype=np.int64),
        )

    def finish(self, outputs: dict[str, tuple[str, Any, list[Any]]]) -> onnx.ModelProto:
        """The model. Each of the named ``outputs`` has its value, its dtype and its shape."""
        nodes = [helper.make_node("Identity", [each[0]], [name]) for name, each in outputs.items()]
        graph = helper.make_graph(
            [*self._nodes, *nodes],
            "shiftproof",
            [_declared(name, DTYPES[form], ["rows"]) for name, form in self.inputs.items()],
            [_declared(name, dtype, shape) for name, (_, dtype, shape) in outputs.items()],
            self._constants,
        )
        domains = sorted({node.domain for node in graph.node})
        opsets = [helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def _declared(name: str, dtype: Any, shape: list[Any]) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)
