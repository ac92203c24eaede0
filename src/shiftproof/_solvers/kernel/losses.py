"""What the solvers take and return: a convex loss per atom (point or group) of a decision θ."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ..._data.arrays import slices
from ..._data.groups import Groups
from ..._losses.base import Loss
from ..._typing import Floats, Indices, Matrix, Targets
from .sets import KernelBall

_BLOCK_ROWS = 1 << 15


class SmoothPieces(NamedTuple):
    """Each of M losses as the largest of P smooth pieces, expanded at one θ of D entries.

    ``values`` has shape (P, M) and ``jacobian`` (P, M, D). ``curvature`` maps weights of shape
    (P, M) to the weighted sum of the pieces' Hessians.
    """

    values: Floats
    jacobian: Floats
    curvature: Callable[[Floats], Floats]


class Rounded(NamedTuple):
    """M losses with their kinks rounded off: like :class:`SmoothPieces` without the first axis.

    ``tangents`` are the values of affine minorants of the true losses with slopes ``jacobian``.
    """

    values: Floats
    jacobian: Floats
    curvature: Callable[[Floats], Floats]
    tangents: Floats


class Losses(ABC):
    """The losses of M atoms as functions of θ."""

    @abstractmethod
    def values(self, theta: Floats) -> Floats:
        """The exact losses."""


L = TypeVar("L", bound=Losses, covariant=True)


class AtomLosses(Losses):
    """Losses whose derivatives are known."""

    @property
    def has_pieces(self) -> bool:
        """Whether :meth:`pieces` can describe them."""
        return True

    @abstractmethod
    def pieces(self, theta: Floats) -> SmoothPieces:
        """The smooth pieces whose maximum each loss is."""

    @abstractmethod
    def take(self, atoms: Indices) -> "AtomLosses":
        """The losses of some atoms."""

    def rounded(self, theta: Floats, smoothing: float) -> Rounded:
        """The soft maximum of the pieces, at a temperature of ``smoothing``."""
        values, jacobian, curvature = self.pieces(theta)
        top = values.max(axis=0)
        shares = softmax((values - top) / smoothing, axis=0)
        slopes = np.einsum("pm,pmd->md", shares, jacobian)

        def total_curvature(weights: Floats) -> Floats:
            spread = np.sqrt(shares * weights / smoothing)[..., None] * (jacobian - slopes)
            spread = spread.reshape(values.size, len(theta))
            kinks: Floats = spread.T @ spread
            return curvature(shares * weights) + kinks

        soft = top - smoothing * np.log(shares.max(axis=0))
        return Rounded(soft, slopes, total_curvature, (shares * values).sum(axis=0))


@dataclass(frozen=True, eq=False)
class AffineLosses(AtomLosses):
    """Maxima of ``offsets`` (P, M) + ``slopes`` (P, M, D) @ θ."""

    offsets: Floats
    slopes: Floats

    @classmethod
    def fixed(cls, losses: Floats) -> "AffineLosses":
        """Losses with nothing to decide."""
        return cls(losses[None], np.zeros((1, len(losses), 0)))

    def values(self, theta: Floats) -> Floats:
        return np.max(self.pieces(theta).values, axis=0)  # type: ignore[no-any-return]

    def pieces(self, theta: Floats) -> SmoothPieces:
        flat = np.zeros((len(theta), len(theta)))
        return SmoothPieces(self.offsets + self.slopes @ theta, self.slopes, lambda _: flat)

    def take(self, atoms: Indices) -> "AffineLosses":
        return AffineLosses(self.offsets[:, atoms], self.slopes[:, atoms])


@dataclass(frozen=True, eq=False)
class LinearLosses(AtomLosses):
    """A linear model's loss on each row of ``design``. θ is K × columns, flattened."""

    loss: Loss
    design: Floats
    y: Targets

    def scores(self, theta: Floats) -> Floats:
        return theta.reshape(self.loss.n_scores, -1) @ self.design.T

    def values(self, theta: Floats) -> Floats:
        if len(self.y) <= _BLOCK_ROWS:
            return self.loss.value(self.scores(theta), self.y)
        blocks = slices(len(self.y), _BLOCK_ROWS)
        return np.concatenate([self.take(rows).values(theta) for rows in blocks])

    def take(self, atoms: Indices | slice) -> "LinearLosses":
        return LinearLosses(self.loss, self.design[atoms], self.y[atoms])

    def pieces(self, theta: Floats) -> SmoothPieces:
        if (affine := self.loss.pieces(self.y)) is not None:
            slopes = np.stack([self._chain(slope) for slope in affine.slopes])
            return AffineLosses(affine.offsets, slopes).pieces(theta)
        values, jacobian, curvature, _ = self.rounded(theta, 0.0)
        return SmoothPieces(values[None], jacobian[None], lambda weights: curvature(weights[0]))

    def rounded(self, theta: Floats, smoothing: float, mixer: Matrix = None) -> Rounded:
        """With ``mixer``, a sparse matrix of atoms × rows, each atom is that mean of rows."""
        values, gradient, curvature, slack = self.loss.expand(self.scores(theta), self.y, smoothing)
        tangents = values if slack is None else values - slack
        if mixer is None:
            return Rounded(
                values, self._chain(gradient), lambda q: self._hessian(curvature * q), tangents
            )
        return Rounded(
            mixer @ values,
            np.hstack([mixer.multiply(row) @ self.design for row in gradient]),
            lambda q: self._hessian(curvature * (q @ mixer)),
            mixer @ tangents,
        )

    def _chain(self, slopes: Floats) -> Floats:
        """From derivatives in the scores (K, n) to derivatives in θ (n, D)."""
        return (slopes.T[:, :, None] * self.design[:, None, :]).reshape(len(self.y), -1)

    def _hessian(self, curvature: Floats) -> Floats:
        if len(curvature) == 1:
            return (self.design.T * curvature[0]) @ self.design  # type: ignore[no-any-return]
        columns = self.design.shape[1]
        shares = curvature / np.sqrt(np.maximum(curvature.sum(axis=0), 1e-300))
        spread = self._chain(shares)
        hessian = -(spread.T @ spread)
        for k, (row, share) in enumerate(zip(curvature, shares, strict=True)):
            # Summing the other classes avoids the cancellation in c − c²/sum(c).
            own = share * (shares.sum(axis=0, where=np.arange(len(shares))[:, None] != k))
            block = slice(k * columns, (k + 1) * columns)
            hessian[block, block] = (self.design.T * np.minimum(own, row)) @ self.design
        return hessian


@dataclass(frozen=True, eq=False)
class GroupLosses(AtomLosses):
    """Means of row losses; row s of ``mixer`` holds the weights within group s."""

    rows: AtomLosses
    mixer: Matrix
    smooth: bool

    @property
    def has_pieces(self) -> bool:
        return self.smooth

    def values(self, theta: Floats) -> Floats:
        return self.mixer @ self.rows.values(theta)  # type: ignore[no-any-return]

    def take(self, atoms: Indices) -> "GroupLosses":
        return GroupLosses(self.rows, self.mixer[atoms], self.smooth)

    def pieces(self, theta: Floats) -> SmoothPieces:
        # Smooth rows ignore the smoothing, but it must be positive and leave Huber's band alone.
        values, jacobian, curvature, _ = self.rounded(theta, 1e-100)
        return SmoothPieces(values[None], jacobian[None], lambda weights: curvature(weights[0]))

    def rounded(self, theta: Floats, smoothing: float) -> Rounded:
        if isinstance(self.rows, LinearLosses):  # it never forms the rows' Jacobian
            return self.rows.rounded(theta, smoothing, self.mixer)
        values, jacobian, curvature, tangents = self.rows.rounded(theta, smoothing)
        mixer = self.mixer
        return Rounded(
            mixer @ values, mixer @ jacobian, lambda q: curvature(q @ mixer), mixer @ tangents
        )


def group_mixer(groups: Groups, weights: Floats | None) -> Matrix:
    """The sparse matrix that turns one value per row into each group's weighted mean."""
    size = len(groups.codes)
    within = (1.0 if weights is None else weights) / groups.sums(weights)[groups.codes]
    return sparse.csr_array((within, (groups.codes, np.arange(size))), shape=(len(groups), size))


@dataclass(frozen=True, eq=False)
class DecisionSpace(Generic[L]):
    """Choose θ with ``normals`` @ θ ≤ ``limits``, paying Σ ridge·θ²/2 on top of the worst case.

    ``start`` satisfies the constraints strictly.
    """

    losses: L
    start: Floats
    ridge: Floats
    normals: Floats
    limits: Floats

    def penalty(self, theta: Floats) -> float:
        return float(self.ridge @ theta**2 / 2)


def gap_scale(value: float, losses: Floats, first_size: float) -> float:
    """What a gap is relative to: the value, unless signed losses cancel in it or all vanish."""
    return max(abs(value), 0.05 * float(np.abs(losses).mean()), 1e-6 * first_size)


def unconstrained(losses: AtomLosses, start: Floats, ridge: Floats) -> DecisionSpace[AtomLosses]:
    return DecisionSpace(losses, start, ridge, np.zeros((0, len(start))), np.zeros(0))


def undecided(losses: Floats) -> DecisionSpace[AtomLosses]:
    """Given losses, with nothing to decide."""
    return unconstrained(AffineLosses.fixed(losses), np.zeros(0), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Saddle:
    """A decision and the mix that is worst for it.

    ``value`` is never below the worst case plus the penalty at ``theta``, and ``gap`` estimates
    how far it lies above the optimum. ``weights`` are the dual's, one array per ball, and
    ``moves`` pairs each ball in use with the displacement of the mix that it must contain.
    """

    theta: Floats
    weights: list[Floats]
    mix: Floats
    value: float
    gap: float
    n_iter: int
    converged: bool
    moves: list[tuple[KernelBall, Floats]] = field(default_factory=list)
