"""Expressions in a vector of variables, with their first and second derivatives.

A node holds one number, or one for each row. Rows depend on the variables through a few matrices,
such as the features, so a Hessian is a short sum of products matrixᵀ·diag·matrix.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._typing import Floats, Matrix

_creation = itertools.count()


@dataclass(frozen=True, eq=False)
class Basis:
    """The linear map ``matrix @ x[columns]``. A matrix of one row gives a single number."""

    matrix: Matrix
    columns: slice

    @property
    def is_scalar(self) -> bool:
        return bool(self.matrix.shape[0] == 1)

    def summed(self, weights: Any) -> "Basis":
        """The weighted sum of the rows."""
        if self.is_scalar:
            return Basis(np.sum(weights) * self.matrix, self.columns)
        return Basis((weights @ self.matrix)[None], self.columns)


class HessianTerm(NamedTuple):
    """A term of a Hessian: the symmetric part of leftᵀ·diag(weights)·right."""

    left: Basis
    weights: Any
    right: Basis


class Node:
    """A function of the nodes ``inputs``, to second order.

    ``slopes`` has one derivative for each input. ``curvatures`` has the second derivatives for
    pairs (i, j) of inputs with i ≤ j, and omits zeros. Where a kink was rounded off, ``slack`` is
    how far the value may lie above the true function's tangent.
    """

    __array_ufunc__ = None  # so that NumPy leaves array * node to __rmul__

    def __init__(
        self,
        value: Any,
        inputs: Sequence["Node"] = (),
        slopes: Any = (),
        curvatures: dict[tuple[int, int], Any] | None = None,
        slack: Any = None,
    ) -> None:
        self.value = value
        self.inputs = inputs
        self.slopes = slopes
        self.curvatures = curvatures or {}
        self.slack = slack
        self._order = next(_creation)

    @cached_property
    def jacobian(self) -> dict[Basis, Any]:
        """The derivative in the variables, as a factor for each row of each basis."""
        factors: dict[Basis, Any] = {}
        for node, slope in zip(self.inputs, self.slopes, strict=True):
            for basis, factor in node.jacobian.items():
                product = slope * factor
                factors[basis] = factors[basis] + product if basis in factors else product
        return factors

    def blocks(self, adjoint: Any) -> list[HessianTerm]:
        """Second derivatives that ``curvatures`` cannot express, times ``adjoint``."""
        return []

    def __lt__(self, other: "Node") -> bool:
        """Later nodes sort first, so that a node comes before its inputs."""
        return self._order > other._order

    def __add__(self, other: Any) -> "Node":
        if isinstance(other, Node):
            return Node(self.value + other.value, (self, other), (1.0, 1.0))
        return Node(self.value + other, (self,), (1.0,))

    def __sub__(self, other: Any) -> "Node":
        if isinstance(other, Node):
            return Node(self.value - other.value, (self, other), (1.0, -1.0))
        return self.__add__(-other)

    def __mul__(self, other: Any) -> "Node":
        if isinstance(other, Node):
            slopes = other.value, self.value
            return Node(self.value * other.value, (self, other), slopes, {(0, 1): 1.0})
        return Node(self.value * other, (self,), (other,))

    def __truediv__(self, other: Any) -> "Node":
        return self.__mul__(other**-1.0)

    def __pow__(self, power: float) -> "Node":
        slope = power * self.value ** (power - 1)
        curvature = power * (power - 1) * self.value ** (power - 2)
        return self.chain(self.value**power, slope, curvature)

    __radd__ = __add__
    __rmul__ = __mul__

    def chain(self, value: Any, slope: Any, curvature: Any, slack: Any = None) -> "Node":
        """A function of this node alone, given its value and two derivatives."""
        return Node(value, (self,), (slope,), {(0, 0): curvature}, slack)


class LinearMap(Node):
    """The image of the variables under ``basis``."""

    def __init__(self, basis: Basis, x: Floats) -> None:
        image = basis.matrix @ x
        super().__init__(image[0] if basis.is_scalar else image)
        self.jacobian = {basis: 1.0}


def gradient(node: Node, weights: Any = 1.0) -> Basis:
    """The gradient of the weighted sum of a node's rows, up to the last variable that it uses."""
    size = max((basis.columns.stop for basis in node.jacobian), default=0)
    total = np.zeros((1, size))
    for basis, factor in node.jacobian.items():
        total[:, basis.columns] += basis.summed(weights * factor).matrix
    return Basis(total, slice(0, size))


def adjoints(root: Node) -> dict[Node, Any]:
    """The derivative of the number ``root`` in every node that it depends on."""
    found: dict[Node, Any] = {root: 1.0}
    pending = [root]
    while pending:
        node = heapq.heappop(pending)
        for source, slope in zip(node.inputs, node.slopes, strict=True):
            share = found[node] * slope
            if np.ndim(source.value) == 0:
                share = np.sum(share)
            if source in found:
                found[source] = found[source] + share
            else:
                found[source] = share
                heapq.heappush(pending, source)
    return found


def hessian(weights: dict[Node, Any]) -> list[HessianTerm]:
    """The Hessian of the root whose `adjoints` are given."""
    blocks = [block for node, weight in weights.items() for block in node.blocks(weight)]
    pairs: dict[tuple[Basis, Basis], Any] = defaultdict(float)
    for node, weight in weights.items():
        for (i, j), curvature in node.curvatures.items():
            scale = weight * (curvature if i == j else 2 * curvature)
            for left, factor in node.inputs[i].jacobian.items():
                scaled = scale * factor
                for right, other in node.inputs[j].jacobian.items():
                    key = (right, left) if (right, left) in pairs else (left, right)
                    both_scalar = left.is_scalar and right.is_scalar
                    pairs[key] += np.sum(scaled * other) if both_scalar else scaled * other
    for (left, right), weight in pairs.items():
        if left.is_scalar == right.is_scalar:
            blocks.append(HessianTerm(left, weight, right))
        else:
            rows, scalar = (right, left) if left.is_scalar else (left, right)
            blocks.append(HessianTerm(rows.summed(weight), 1.0, scalar))
    return blocks
