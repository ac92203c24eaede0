"""Functions of expressions. Those with a kink round it off over a ``temperature``."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from ..._errors import InputError
from ..._typing import Floats, Matrix
from ..linear.rows import dense
from ..smoothing import Smoothed
from .expression import Basis, HessianTerm, Node, gradient

_MAX_DENSE_CELLS = 3e8


class Total(Node):
    """The sum of a node's rows, times ``weights``."""

    def __init__(self, rows: Node, weights: Floats) -> None:
        super().__init__(weights @ rows.value, (rows,), (weights,))
        self._weights = weights

    @cached_property
    def jacobian(self) -> dict[Basis, Any]:
        return {gradient(self.inputs[0], self._weights): 1.0}


class Worst(Total):
    """The mean of a node's rows under the mix that ``adversary`` chose for their ``means``.

    ``pool`` averages rows into groups, and is None if every row stands alone. ``p`` is the
    observed mix.
    """

    def __init__(
        self, rows: Node, adversary: Smoothed, means: Floats, p: Floats, pool: Matrix | None
    ) -> None:
        mix = p * adversary.ratios(means)
        super().__init__(rows, mix if pool is None else mix @ pool)
        self.value = adversary.value
        self.slack = max(adversary.bound - adversary.risk, 0.0)
        self._response = adversary, means, p, pool

    def blocks(self, adjoint: Any) -> list[HessianTerm]:
        adversary, means, p, pool = self._response
        (own,) = self.jacobian
        if len(p) * own.columns.stop > _MAX_DENSE_CELLS:
            raise InputError(
                f"This shift needs a gradient for each of {len(p):,} rows or groups, in "
                f"{own.columns.stop:,} coefficients. Shift classes or groups, or use fewer columns."
            )
        slopes = np.zeros((len(p), own.columns.stop))
        for basis, factor in self.inputs[0].jacobian.items():
            column = np.broadcast_to(factor, self._weights.shape)[:, None]
            if pool is None:
                slopes[:, basis.columns] += column * dense(basis.matrix)
            elif basis.is_scalar:
                slopes[:, basis.columns] += (pool @ column) * basis.matrix
            else:
                slopes[:, basis.columns] += dense(pool @ (basis.matrix * column))
        roots = [Basis(root, own.columns) for root in adversary.roots(means, p, slopes)]
        return [HessianTerm(root, adjoint, root) for root in roots]


class Squares(Node):
    """The squared lengths of ``count`` vectors, which ``basis`` gives one after another."""

    def __init__(self, basis: Basis, x: Floats, count: int) -> None:
        self._basis = basis
        self._vectors = (basis.matrix @ x).reshape(count, -1)
        squares = np.vecdot(self._vectors, self._vectors)
        super().__init__(squares[0] if count == 1 else squares)

    @cached_property
    def jacobian(self) -> dict[Basis, Any]:
        vectors = self._vectors
        if len(vectors) > 1:
            vectors = sparse.csr_array(sparse.block_diag(vectors[:, None]))
        return {Basis(vectors @ self._basis.matrix, self._basis.columns): 2.0}

    def blocks(self, adjoint: Any) -> list[HessianTerm]:
        return [
            HessianTerm(self._basis, np.repeat(2 * adjoint, self._vectors.shape[1]), self._basis)
        ]


def exp(node: Node) -> Node:
    value = np.exp(node.value)
    return node.chain(value, value, value)


def log(node: Node) -> Node:
    inverse = 1 / node.value
    return node.chain(np.log(node.value), inverse, -inverse * inverse)


def root(node: Node, rounding: float) -> Node:
    """The square root of a sum of squares, whose tip is rounded off over ``rounding``."""
    square = np.maximum(node.value, 0.0) + rounding**2
    value = np.sqrt(square)
    return node.chain(value, 0.5 / value, -0.25 / (value * square), rounding**2 / value)


def positive_part(node: Node, temperature: float) -> Node:
    """max(node, 0), rounded off by a hyperbola.

    Its curvature decays slowly, so Newton steps allow for the kink before they reach it.
    """
    square = node.value**2 + temperature**2
    length = np.sqrt(square)
    value = (node.value + length) / 2
    slack = temperature**2 / 2 / length
    return node.chain(value, value / length, slack / square, slack)


def log_sum_exp(nodes: Sequence[Node]) -> Node:
    """log Σ exp over several nodes, row by row."""
    values = np.array([node.value for node in nodes])
    top = values.max(axis=0)
    shares = np.exp(values - top)
    total = shares.sum(axis=0)
    shares /= total
    return Node(top + np.log(total), nodes, shares, softmax_curvatures(shares))


def softmax_curvatures(weights: Floats) -> dict[tuple[int, int], Any]:
    """The entries of diag(c) − c·cᵀ / sum(c), for each column c of ``weights``."""
    shares = weights / weights.sum(axis=0)
    pairs = combinations_with_replacement(range(len(weights)), 2)
    return {(i, j): weights[i] * ((i == j) - shares[j]) for i, j in pairs}


def maximum(nodes: Sequence[Node], temperature: float) -> Node:
    """The largest of several nodes, row by row."""
    if len(nodes) == 1:
        return nodes[0]
    if len(nodes) == 2:
        return nodes[0] + positive_part(nodes[1] - nodes[0], temperature)
    scaled = log_sum_exp([node / temperature for node in nodes])
    pairs = zip(scaled.inputs, scaled.slopes, strict=True)
    scaled.slack = sum(share * (scaled.value - node.value) for node, share in pairs)
    return scaled * temperature


def log_mean_exp(rows: Node, weights: Floats) -> Node:
    """log Σ weights·exp over a node's rows."""
    top = rows.value.max()
    return log(Total(exp(rows - top), weights)) + float(top)


def largest(rows: Node, temperature: float) -> Node:
    """The largest of a node's rows. Rounding only ever raises it."""
    if np.ndim(rows.value) == 0:
        return rows
    scaled = rows / temperature
    result = log_mean_exp(scaled, np.ones(len(rows.value)))
    below = result.value - scaled.value
    result.slack = np.exp(-below) @ below
    return result * temperature
