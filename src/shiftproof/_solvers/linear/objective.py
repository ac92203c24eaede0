"""The linear models' objective, stated once:

    max over allowed q of  Σ q_s·(weighted mean loss of group s)  +  penalty(coef).

The intercept is not penalised. Parameters ``x`` are flat, K·(d + 1) of them, in the coordinates of
:class:`Scaling`.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..._losses.base import Loss
from ..._penalties import Kinks, Penalty
from ..._typing import Floats
from ..data import Data, Held
from ..smoothing import MixSet
from . import passes
from .rows import ArrangedRows
from .scaling import FAR_CELL, Scaling, leverages


@dataclass(frozen=True)
class Shape:
    """The size of a training set. ``group_weights`` is None when every row stands alone."""

    n_rows: int
    n_features: int
    n_entries: int
    is_sparse: bool
    total_weight: float
    group_weights: Floats | None

    @property
    def n_groups(self) -> int:
        return 0 if self.group_weights is None else len(self.group_weights)

    def merge(self, other: "Shape") -> "Shape":
        """The size of two partitions together."""
        additive = ["n_rows", "n_entries", "total_weight"]
        if self.n_groups:
            additive.append("group_weights")
        return replace(self, **{k: getattr(self, k) + getattr(other, k) for k in additive})


class Baseline(NamedTuple):
    """A model that ignores the features, its mean loss, and the natural size of a score."""

    x: Floats
    loss: float
    unit: float


@dataclass
class Memory:
    """Passes over the rows that hold for any penalty and shift, kept so as not to repeat them."""

    leverages: Held | None = None
    single: Held | None = None
    scored: Held | None = None
    key: object = None


@dataclass(frozen=True)
class Objective(Shape):
    """The fixed inputs of one fit.

    ``rows`` holds each partition's `ArrangedRows`, which give every group's gradient if
    ``by_group``.
    """

    data: Data
    rows: Held
    by_group: bool
    loss: Loss
    shift: MixSet
    penalty: Penalty
    scaling: Scaling
    is_sample: bool = False
    memory: Memory = field(default_factory=Memory)

    @property
    def n_scores(self) -> int:
        return self.loss.n_scores

    @property
    def width(self) -> int:
        return self.n_features + 1

    @property
    def size(self) -> int:
        return self.n_scores * self.width

    @cached_property
    def mix(self) -> Floats:
        """The groups' observed shares."""
        assert self.group_weights is not None
        return self.group_weights / self.total_weight

    @cached_property
    def penalty_hessian(self) -> Floats:
        """The penalty's diagonal Hessian. Frozen parameters get 1, which holds them at zero."""
        gain = self.scaling.gain
        diagonal = np.append(self.penalty.ridge * gain[:-1] ** 2, 0.0) + (gain == 0)
        return np.tile(diagonal, self.n_scores)

    @cached_property
    def kinks(self) -> Kinks | None:
        """The part of the penalty that is not smooth, if there is any."""
        if self.penalty.is_smooth:
            return None
        sides = self.penalty.kinks(self.scaling.gain[:-1])
        return Kinks(*(np.tile(np.append(side, 0.0), self.n_scores) for side in sides))

    def allowed(self, x: Floats) -> Floats:
        """A start near ``x`` that the solver can take."""
        if self.kinks is None:
            return self.without_common_score(x)
        return np.where(np.isfinite(self.kinks.slopes(x)), x, 0.0)

    @property
    def leverages(self) -> Held:
        """Each row's squared length. Samples favour long rows: outliers and rare features."""
        if self.memory.leverages is None:
            self.memory.leverages = self.data.keep(leverages, self.rows, self.scaling)
        return self.memory.leverages

    @cached_property
    def has_far_rows(self) -> bool:
        longest = self.data.collect(partial(np.max, initial=0), self.leverages)
        return bool(max(longest) > FAR_CELL**2)

    def residual(self, x: Floats, gradient: Floats) -> Floats:
        """The least subgradient at ``x``, given the ``gradient`` of the smooth part."""
        kinks = self.kinks
        if kinks is None:
            return gradient
        return np.where(x == 0, kinks.excess(-gradient), gradient + kinks.slopes(x))

    def penalty_at(self, x: Floats) -> float:
        ridge = float(x @ (self.penalty_hessian * x)) / 2
        return ridge if self.kinks is None else ridge + float(self.kinks.terms(x).sum())

    def ridge_conjugate(self, pull: Floats) -> float:
        """The most that a linear ``pull`` on the coefficients can gain against the ridge."""
        return float(pull @ (pull * self._inverse_ridge)) / 2

    @cached_property
    def _inverse_ridge(self) -> Floats:
        ridge = self.penalty_hessian
        inverse: Floats = np.divide(1, ridge, out=np.zeros_like(ridge), where=ridge > 0)
        return inverse

    def score(self, x: Floats, smoothing: float, single: Held | None = None) -> Held:
        """Each partition's ``Scored`` at ``x``, from the rows' ``single`` copy if given."""
        dtype = np.float64 if single is None else np.float32
        key = (x.tobytes(), self.loss.smooth or smoothing, dtype)
        memory = self.memory
        if memory.scored is None or memory.key != key:
            model = self.scaling.to_model(x)
            arguments = self.loss, model, smoothing, self.n_groups, self.by_group, dtype
            memory.key = key
            memory.scored = self.data.keep(passes.score, single or self.rows, *arguments)
        return memory.scored

    def baseline(self) -> Baseline:
        """Zero scores for classes, and the mean target for regression."""
        x = np.zeros(self.size)
        if self.loss.for_classes:
            return Baseline(x, float(np.log(max(2, self.n_scores))), 1.0)
        mean = self.data.total(_target_sum, self.rows) / self.total_weight
        x[-1] = self.scaling.gain[-1] * self.loss.scores(np.array([mean])).item()
        # The nudge keeps both sizes above rounding when the target is constant.
        loss, unit = self.data.total(_constant_losses, self.rows, self.loss, x[-1] * (1 + 1e-8))
        return Baseline(x, loss / self.total_weight or 1.0, unit / self.total_weight or 1.0)

    def without_common_score(self, vectors: Floats) -> Floats:
        """Remove the part that raises all classes' scores alike, which changes no loss."""
        if self.n_scores == 1:
            return vectors
        by_class = vectors.reshape(-1, self.n_scores, self.width)
        centred: Floats = by_class - by_class.mean(axis=1, keepdims=True)
        return centred.reshape(vectors.shape)


def _target_sum(rows: ArrangedRows) -> float:
    return float(rows.weights @ rows.y)


def _constant_losses(rows: ArrangedRows, loss: Loss, score: float) -> Floats:
    """The weighted sums of the loss, and of the error in the units of a score."""
    scores = np.full((1, len(rows)), score)
    errors = np.abs(score - rows.y) if loss.link == "identity" else np.ones(len(rows))
    return np.array([rows.weights @ loss.value(scores, rows.y), rows.weights @ errors])
