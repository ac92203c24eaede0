"""The passes over one partition that give losses and gradients. Every result is a sum over rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._losses.base import Loss
from ..._typing import Floats
from ..data import Data, Held, Sized
from ..smoothing import LocalSample, Smoothed
from .rows import ArrangedRows, linear_scores, weighted_sums

# The adversary's q/p: one ratio per group, or a rule that gives each row's from its loss.
Ratios = Floats | Smoothed


@dataclass(frozen=True)
class Scored(Sized):
    """A partition's rows at one model, with the fields of ``Expansion``.

    ``group_sums`` (2, S) are the weighted losses and slacks. Either each group's gradient or each
    row's slopes are kept, never both.
    """

    losses: Floats
    slacks: Floats | None
    curvatures: Floats
    slopes: Floats
    group_sums: Floats
    group_gradients: Floats


def score(
    rows: ArrangedRows,
    loss: Loss,
    model: tuple[Floats, Floats],
    smoothing: float,
    n_groups: int,
    by_group: bool,
    dtype: type,
) -> Scored:
    """Evaluate a model. ``by_group`` forms every group's gradient while its rows are in cache."""
    coef: Floats = model[0].astype(dtype, copy=False)
    intercept: Floats = model[1].astype(dtype, copy=False)
    shape = (loss.n_scores, len(rows))
    losses = np.empty(len(rows))
    slacks = None if loss.smooth else np.empty(len(rows))
    curvatures: Floats = np.empty(shape, dtype)
    slopes = np.empty(0 if by_group else shape)
    sums = np.zeros((2, n_groups))
    gradients = np.zeros((n_groups * by_group, len(coef), coef.shape[1] + 1))
    for block in rows.blocks:
        X = block.features(dtype)
        here = block.rows
        scores = np.ascontiguousarray(coef @ X.T)
        scores += intercept[:, None]
        terms = loss.expand(scores, rows.y[here], smoothing)
        losses[here] = terms.value
        curvatures[:, here] = terms.curvature
        if slacks is not None:
            slacks[here] = terms.slack
        if by_group:
            block.add_group_gradients(X, terms.gradient, gradients)
            sums[0, block.groups] += block.members @ losses[here]
        else:
            slopes[:, here] = terms.gradient
    if rows.codes is not None:
        if not by_group:
            sums[0] = group_sums(rows, losses, n_groups)
        if slacks is not None:
            sums[1] = group_sums(rows, slacks, n_groups)
    return Scored(losses, slacks, curvatures, slopes, sums, gradients)


def exact_losses(rows: ArrangedRows, loss: Loss, model: tuple[Floats, Floats]) -> Floats:
    """Each row's loss without smoothing."""
    return loss.value(linear_scores(rows.X, *model).T, rows.y) if len(rows) else np.empty(0)


def group_sums(rows: ArrangedRows, values: Floats, n_groups: int) -> Floats:
    """Each group's weighted sum of ``values``."""
    assert rows.codes is not None
    return np.bincount(rows.codes, rows.weights * values, n_groups).astype(np.float64, copy=False)


def adversarial_weights(rows: ArrangedRows, scored: Scored, ratios: Ratios) -> Floats:
    """Each row's weight times the adversary's ratio."""
    if isinstance(ratios, Smoothed):
        return rows.weights * ratios.ratios(scored.losses)
    weights: Floats = rows.weights * ratios[rows.codes]
    return weights


def chain(rows: ArrangedRows, slopes: Floats, weights: Floats) -> Floats:
    """The weighted sum of the rows' slopes in the scores, as a gradient (K, d + 1)."""
    gradient = np.zeros((len(slopes), rows.X.shape[1] + 1))
    for block in rows.blocks:
        weighted = slopes[:, block.rows] * weights[block.rows]
        gradient[:, :-1] += weighted_sums(weighted, block.features())
        gradient[:, -1] += weighted.sum(axis=1)
    return gradient


def weighted_gradient(rows: ArrangedRows, scored: Scored, ratios: Ratios) -> Floats:
    """The gradient (K, d + 1) of the reweighted sum of losses, flat, and then its slack."""
    weights = adversarial_weights(rows, scored, ratios)
    gradient = chain(rows, scored.slopes, weights)
    return np.append(gradient, 0.0 if scored.slacks is None else weights @ scored.slacks)


@dataclass(frozen=True)
class HeldSample:
    """A ``LossSample`` whose rows stay in their partitions, each a :class:`LocalSample`."""

    data: Data
    parts: Held
    size: int

    @cached_property
    def _summary(self) -> Floats:
        return np.array(self.data.collect(_summarise, self.parts))

    @property
    def extremes(self) -> tuple[float, float]:
        return float(self._summary[:, 0].min()), float(self._summary[:, 1].max())

    def total(self, statistic: Callable[[Floats, Floats], Floats]) -> Floats:
        return self.data.total(LocalSample.total, self.parts, statistic)

    def sketch(self) -> tuple[Floats, Floats]:
        """Every partition's share, spread evenly over a few quantiles of its losses."""
        parts = self.data.collect(_quantiles, self.parts)
        return np.concatenate([q for q, _ in parts]), np.concatenate([p for _, p in parts])

    def gather(self) -> LocalSample:
        parts = self.data.collect(LocalSample.gather, self.parts)
        losses = np.concatenate([part.losses for part in parts])
        return LocalSample(losses, np.concatenate([part.probabilities for part in parts]))


def _summarise(sample: LocalSample) -> tuple[float, float]:
    return sample.extremes if sample.size else (np.inf, -np.inf)


def _quantiles(sample: LocalSample, count: int = 64) -> tuple[Floats, Floats]:
    """Evenly spaced quantiles of a partition's losses, each with an equal part of its mass."""
    if not sample.size:
        return np.empty(0), np.empty(0)
    losses, p = sample.sketch()
    levels = (np.arange(count) + 0.5) / count
    quantiles = np.quantile(losses, levels, weights=p, method="inverted_cdf")
    return quantiles, np.full(count, sample.probabilities.sum() / count)
