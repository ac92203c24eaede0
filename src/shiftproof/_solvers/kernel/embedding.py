"""From a caller's rows to atoms, and from atoms to vectors in a kernel's space.

The vectors are centred on the observed mean, and are exact or of low rank.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from ..._data.groups import Groups, encode_columns
from ..._errors import InputError
from ..._kernels.factors import Nystrom, gram, gram_product, inner_products, pivoted_cholesky
from ..._kernels.kernels import Kernel
from ..._kernels.norms import NORM_BUDGET, block_size, norm_bound, project
from ..._kernels.points import Points, Space, check_points
from ..._typing import Floats, Matrix
from ..._validation import as_mix, check_weights
from .losses import group_mixer
from .sets import KernelSet


@dataclass(frozen=True, eq=False)
class Atoms:
    """What the adversary re-mixes: points, or the means of them that the rows of ``mixer`` give.

    ``mix`` is the observed distribution. ``points`` is None if no kernel will look at them.
    """

    mix: Floats
    points: Points | None
    mixer: Matrix = None

    @classmethod
    def of(
        cls, points: Points | None, size: int, weights: Floats | None, groups: Groups | None
    ) -> Self:
        if groups is None:
            return cls(as_mix(weights, size, "weights"), points)
        return cls(groups.shares(weights), points, group_mixer(groups, weights))

    def __len__(self) -> int:
        return len(self.mix)

    @property
    def rows(self) -> Points:
        assert self.points is not None
        return self.points

    def spread(self, mass: Floats) -> Floats:
        """A measure on the atoms as one on the rows."""
        return mass if self.mixer is None else mass @ self.mixer

    def extended(self, extra: Points) -> "Atoms":
        """With further points, of probability zero."""
        return Atoms(np.append(self.mix, np.zeros(len(extra))), self.rows.join(extra))

    def gram(self, kernel: Kernel) -> Floats:
        """The inner products of the atoms' mean embeddings."""
        if self.mixer is None:
            return gram(kernel, self.rows, self.rows)
        return inner_products(kernel, self.rows, sparse.csr_array(self.mixer.T))


class Embedding(ABC):
    """Features Ψ, one row per atom, for which ‖Ψᵀq‖ is at most the MMD between q and the data."""

    kernel: Kernel
    rank: int | None  # of the approximation, if there is one

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @abstractmethod
    def features(self, atoms: Any = slice(None)) -> Floats:
        """Rows of Ψ."""

    @abstractmethod
    def apply(self, weights: Floats, atoms: Any = slice(None)) -> Floats:
        """Rows of Ψ @ weights."""

    @abstractmethod
    def norm(self, displacement: Floats) -> float:
        """The true kernel's norm of a signed measure of total zero, or a close upper bound."""

    @abstractmethod
    def expansion(self, weights: Floats) -> tuple[Points, Floats, float]:
        """Centres, coefficients and a constant whose kernel expansion equals Ψ @ weights."""


class ExactEmbedding(Embedding):
    """A full factor of the atoms' kernel matrix."""

    rank = None

    def __init__(self, kernel: Kernel, atoms: Atoms) -> None:
        self.kernel = kernel
        self._atoms = atoms
        self._raw, self._pivots = pivoted_cholesky(atoms.gram(kernel))
        self._centre = atoms.mix @ self._raw

    @property
    def width(self) -> int:
        return int(self._raw.shape[1])

    def features(self, atoms: Any = slice(None)) -> Floats:
        return self._raw[atoms] - self._centre  # type: ignore[no-any-return]

    def apply(self, weights: Floats, atoms: Any = slice(None)) -> Floats:
        return self.features(atoms) @ weights

    def norm(self, displacement: Floats) -> float:
        return float(np.linalg.norm(displacement @ self._raw))

    def expansion(self, weights: Floats) -> tuple[Points, Floats, float]:
        mass = np.zeros(len(self._atoms))
        if len(self._pivots):
            triangle = self._raw[self._pivots]
            mass[self._pivots] = solve_triangular(triangle, weights, lower=True, trans="T")
        return self._atoms.rows, self._atoms.spread(mass), -float(self._centre @ weights)


class LowRankEmbedding(Embedding):
    """Nyström features, computed when asked for, so that memory does not grow with the rank."""

    def __init__(self, basis: Nystrom, atoms: Atoms) -> None:
        self.kernel = basis.kernel
        self.rank = basis.rank
        self.basis = basis
        self._atoms = atoms

    @cached_property
    def _centre(self) -> Floats:
        if self._atoms.mixer is not None:
            return self._atoms.mix @ self._group_means
        return self.basis.means(self._atoms.rows, self._atoms.mix[:, None])[0]  # type: ignore[no-any-return]

    @cached_property
    def _group_means(self) -> Floats:
        return self.basis.means(self._atoms.rows, sparse.csr_array(self._atoms.mixer.T))

    @cached_property
    def _span(self) -> Floats | None:
        """An orthonormal basis for the groups' means, if they are fewer than the features."""
        if self._atoms.mixer is None or len(self._atoms) >= self.basis.rank:
            return None
        return np.linalg.qr(self._group_means.T)[0]

    @property
    def width(self) -> int:
        return self.basis.rank if self._span is None else len(self._atoms)

    def features(self, atoms: Any = slice(None)) -> Floats:
        if self._atoms.mixer is None:
            return self.basis.features(self._atoms.rows[atoms]) - self._centre
        centred: Floats = self._group_means[atoms] - self._centre
        return centred if self._span is None else centred @ self._span

    def apply(self, weights: Floats, atoms: Any = slice(None)) -> Floats:
        if self._atoms.mixer is not None:
            return self.features(atoms) @ weights
        centres, coefficients, constant = self.expansion(weights)
        return gram_product(self.kernel, self._atoms.rows[atoms], centres, coefficients) + constant

    def norm(self, displacement: Floats) -> float:
        if self._span is None or len(self._atoms.rows) ** 2 <= NORM_BUDGET:
            return norm_bound(self.basis, self._atoms.rows, self._atoms.spread(displacement))
        inside = float(np.linalg.norm(displacement @ self._group_means))
        return math.hypot(inside, float(abs(displacement) @ self._residuals))

    @cached_property
    def _residuals(self) -> Floats:
        """A bound on the part of each group's mean that the landmarks miss."""
        mixer = self._atoms.mixer
        spans = [slice(start, stop) for start, stop in pairwise(mixer.indptr)]
        rows = self._atoms.rows
        size = block_size(len(rows))
        return np.array(
            [project(self.basis, rows[mixer.indices[s]], mixer.data[s], size)[1] for s in spans]
        )

    def expansion(self, weights: Floats) -> tuple[Points, Floats, float]:
        weights = weights if self._span is None else self._span @ weights
        constant = -float(self._centre @ weights)
        return self.basis.landmarks, self.basis.coefficients(weights), constant


def embed_rows(
    X: Any, classes: Groups | None, target: Floats | None, weights: Floats | None, name: str = "X"
) -> tuple[Points, Space]:
    """The points of labelled rows: classes must match, and a target is standardised."""
    rows = check_points(X, name)
    if classes is not None:
        return Points(rows, classes.codes), Space(rows.shape[1], classes.labels)
    if target is None:
        return Points(rows), Space(rows.shape[1])
    centre = float(np.average(target, weights=weights))
    scale = float(np.sqrt(np.average((target - centre) ** 2, weights=weights)))
    space = Space(rows.shape[1], None, centre, scale if scale > 1e-14 * abs(centre) else 1.0)
    return space.encode(rows, target), space


def make_atoms(
    points: Points | None, size: int, weights: Any, sample_group: Any, name: str
) -> tuple[Atoms, Floats | None]:
    """Check the weights, called ``name``, and the groups of ``size`` rows."""
    checked = check_weights(weights, size, name)
    groups = None if sample_group is None else encode_columns(sample_group, size)
    if groups is not None and not groups.sums(checked).all():
        raise InputError(f"{name} is zero for a whole group, which has no mean. Drop its rows.")
    return Atoms.of(points, size, checked, groups), checked


def fit_to_support(shift: KernelSet, points: Points, weights: Floats | None) -> KernelSet:
    """Set bandwidths from the weighted points, or from all if only one has any weight."""
    lone = weights is not None and np.count_nonzero(weights) == 1
    return shift.fit(points.coordinates, None if lone else weights)
