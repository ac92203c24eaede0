"""A graph of array operations. Those that ONNX has too go by its names."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._typing import Floats


class Node(NamedTuple):
    """An operation on the results of the earlier nodes ``inputs``, with a fixed ``setting``."""

    operation: str
    inputs: tuple[int, ...]
    setting: Any


class Graph:
    """Nodes in an order in which they can be run."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def add(self, operation: str, *inputs: Any, setting: Any = None) -> "Value":
        """Append a node. An input that is no `Value` becomes a constant."""
        values = [
            each if isinstance(each, Value) else self.add("Constant", setting=np.asarray(each))
            for each in inputs
        ]
        self.nodes.append(Node(operation, tuple(each.index for each in values), setting))
        return Value(self, len(self.nodes) - 1)

    def stack(self, values: Sequence["Value"]) -> "Value":
        """The lines of all values."""
        return values[0] if len(values) == 1 else self.add("Concat", *values)

    def needed_for(self, outputs: Sequence["Value"]) -> dict[int, Node]:
        """The nodes that the outputs depend on, by their index and in order."""
        needed = {each.index for each in outputs}
        for index in reversed(range(len(self.nodes))):
            if index in needed:
                needed.update(self.nodes[index].inputs)
        return {index: self.nodes[index] for index in sorted(needed)}


class Value:
    """The result of a node: as a rule, an array of shape (lines, rows)."""

    def __init__(self, graph: Graph, index: int) -> None:
        self.graph = graph
        self.index = index

    def apply(self, operation: str, *others: Any, setting: Any = None) -> "Value":
        return self.graph.add(operation, self, *others, setting=setting)

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, factor: Any) -> "Value":
        return self.apply("Mul", factor)

    def __truediv__(self, divisor: Any) -> "Value":
        return self.apply("Div", divisor)

    def __mod__(self, divisor: Any) -> "Value":
        """The remainder with the sign of the divisor, as in NumPy. ONNX has only that of C."""
        remainder = self.apply("Mod", divisor)
        return remainder.apply("Less", 0.0).choose(remainder + divisor, remainder)

    def lines(self, positions: Any) -> "Value":
        return self.apply("Gather", np.asarray(positions, dtype=np.int64))

    def mixed(self, matrix: Floats) -> "Value":
        """``matrix`` times the lines."""
        return self.graph.add("MatMul", np.ascontiguousarray(matrix, dtype=np.float64), self)

    def choose(self, if_true: Any, if_false: Any) -> "Value":
        return self.apply("Where", if_true, if_false)

    def cast(self, dtype: type) -> "Value":
        return self.apply("Cast", setting=dtype)

    def entries(self, table: Any) -> "Value":
        """The entries of a ``table`` at these positions."""
        return self.graph.add("Gather", table, self)

    def total_of(self, table: Floats) -> "Value":
        """The sum of the entries that each row's lines point to, in a table of shape (size, K)."""
        return self.entries(table).apply("SumOfLines").apply("Transpose")

    def at_least(self, floor: Any) -> "Value":
        return self if np.all(floor == -np.inf) else self.apply("Max", np.float64(floor))

    def at_most(self, ceiling: Any) -> "Value":
        return self if np.all(ceiling == np.inf) else self.apply("Min", np.float64(ceiling))

    def exp(self) -> "Value":
        return self.apply("Exp")

    def log(self) -> "Value":
        return self.apply("Log")

    def softmax(self) -> "Value":
        return self.apply("Softmax")

    def less_largest(self) -> "Value":
        return self - self.apply("LargestOfLines")


def column(values: Any) -> Floats:
    """One number for each line, which holds for all rows."""
    return np.asarray(values, dtype=np.float64).reshape(-1, 1)
