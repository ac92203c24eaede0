"""A constant plus kernel expansions: the dual solution of Kernel DRO."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError
from .._typing import Floats, Indices, Labels
from .._validation import check_vector
from .factors import gram_product
from .kernels import Kernel
from .points import Points, check_points


@dataclass(frozen=True, eq=False)
class Space:
    """How a user's rows and targets become the points that a kernel sees.

    With ``classes``, targets are labels. With ``target_scale``, they are standardised into a last
    coordinate. With neither, there are no targets.
    """

    columns: int
    classes: Labels | None = None
    target_centre: float = 0.0
    target_scale: float | None = None

    @property
    def has_targets(self) -> bool:
        return self.classes is not None or self.target_scale is not None

    def encode(self, X: Any, y: Any, names: tuple[str, str] = ("X", "y")) -> Points:
        """Check rows and their targets, whose argument ``names`` appear in errors."""
        rows = check_points(X, names[0], columns=self.columns)
        if (y is None) == self.has_targets:
            raise InputError(
                f"{names[1]} is missing. Pass one label or target for each row of {names[0]}."
                if y is None
                else f"{names[1]} was given, but these points have no targets. Leave it out."
            )
        if self.classes is not None:
            return Points(rows, class_codes(self.classes, y, len(rows), names[1]))
        if self.target_scale is None:
            return Points(rows)
        targets = check_vector(y, names[1], size=len(rows))
        return Points(np.column_stack([rows, (targets - self.target_centre) / self.target_scale]))

    def decode(self, points: Points) -> tuple[Floats, Any]:
        """The rows and their targets: class codes, numbers or None."""
        rows = points.coordinates[:, : self.columns]
        if self.target_scale is None:
            return rows, points.labels
        return rows, points.coordinates[:, -1] * self.target_scale + self.target_centre


def class_codes(classes: Labels, y: Any, size: int, name: str) -> Indices:
    """The position of each of ``size`` labels among the ``classes``."""
    labels, known = np.ravel(y).tolist(), {c: i for i, c in enumerate(classes.tolist())}
    if len(labels) != size or not known.keys() >= set(labels):
        raise InputError(f"{name} must hold {size} labels, each among {list(known)}.")
    return np.array([known[label] for label in labels], dtype=np.intp)


class Expansion(NamedTuple):
    """The function Σ coefficientsⱼ·kernel(centresⱼ, ·), and its norm in the kernel's space."""

    kernel: Kernel
    centres: Points
    coefficients: Floats
    norm: float


@dataclass(frozen=True, eq=False)
class Majorant:
    """The function f₀ + f that lies above the loss on the support; call it on rows (and targets).

    Its mean over the data plus radius × ‖f‖ is the worst case. Its centres are rows of the data.

    Attributes
    ----------
    offset : float
        f₀.
    expansions : sequence of Expansion
        f, as one expansion per ball, each with ``kernel``, ``centres``, ``coefficients``, ``norm``.
    """

    offset: float
    expansions: Sequence[Expansion] = field(repr=False)
    space: Space = field(repr=False)

    def __call__(self, X: Any, y: Any = None) -> Floats:
        return self.at(self.space.encode(X, y))

    def at(self, points: Points) -> Floats:
        """The values at points that are already encoded."""
        total = np.full(len(points), self.offset)
        for kernel, centres, coefficients, _ in self.expansions:
            total += gram_product(kernel, points, centres, coefficients)
        return total
