"""One partition's share of the Hessian, exact or from a sample of its rows.

Rows are drawn in proportion to weight × curvature × leverage. That keeps rare groups, rare
features and the few rows near a kink, and a few dozen rows per parameter then do nearly as well as
all of them. The draws are evenly spaced rather than random, so fits are reproducible.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from ..._data.arrays import slices
from ..._typing import Floats, Indices
from ..smoothing import Sensitivity, Smoothed
from .passes import Ratios, Scored, adversarial_weights
from .rows import ArrangedRows, dense, take_rows
from .scaling import Scaling

_CHUNK_CELLS = 1 << 17
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Sampling:
    """Which rows to draw: about ``share`` of them for each score, or all if ``share`` is None."""

    scaling: Scaling
    share: float | None
    dtype: type


def mean_curvatures(rows: ArrangedRows, scored: Scored, ratios: Ratios) -> Floats:
    """Each score's weighted sum of second derivatives."""
    return _own_curvatures(scored.curvatures) @ adversarial_weights(rows, scored, ratios)


def score_hessians(
    rows: ArrangedRows, scored: Scored, ratios: Ratios, leverage: Floats | None, sampling: Sampling
) -> Floats:
    """The diagonal blocks (K, d + 1, d + 1) of the reweighted losses' Hessian."""
    weights = adversarial_weights(rows, scored, ratios)
    width = len(sampling.scaling.gain)
    blocks = np.zeros((len(scored.curvatures), width, width))
    features_of = _feature_reader(rows, sampling, len(blocks))
    for block, curvature in zip(blocks, _own_curvatures(scored.curvatures), strict=True):
        curvature = curvature * weights
        importance = curvature
        if leverage is not None and len(rows):
            # A row of little curvature may be all that a rare feature has.
            mean_curvature = curvature.sum() / (weights.sum() + 1e-300)
            importance = (curvature + weights * mean_curvature) * leverage
        index, inflation = _draw(importance, sampling)
        roots = np.sqrt(curvature[index] * inflation).astype(sampling.dtype)
        for part in _chunks(len(index), width):
            features = features_of(index[part])
            features *= roots[part, None]
            block += np.dot(features.T, features)
    return blocks


def loss_hessian(
    rows: ArrangedRows, scored: Scored, ratios: Ratios, leverage: Floats | None, sampling: Sampling
) -> Floats:
    """The whole Hessian of the reweighted losses.

    With several classes it is a graph Laplacian: the pair (k, l) is joined by the matrix
    Σ weight·c_k·c_l / sum(c)·x·xᵀ. A drawn term then costs d² instead of (K·d)².
    """
    n_scores, width = len(scored.curvatures), len(sampling.scaling.gain)
    if n_scores == 1:
        single: Floats = score_hessians(rows, scored, ratios, leverage, sampling)[0]
        return single
    weights = adversarial_weights(rows, scored, ratios)
    pairs: Floats = np.zeros((n_scores, n_scores, width, width), sampling.dtype)
    if leverage is None or sampling.share is None:
        _add_all_pairs(pairs, rows, scored.curvatures, weights, sampling)
    elif len(rows):
        _add_drawn_pairs(pairs, rows, scored.curvatures, weights * leverage, leverage, sampling)
    pairs = pairs + pairs.transpose(1, 0, 2, 3)
    own = np.arange(n_scores)
    pairs[own, own] = -pairs.sum(axis=1)
    matrix: Floats = np.negative(pairs.transpose(0, 2, 1, 3), order="C")
    return matrix.reshape(n_scores * width, -1)


def adversary_hessians(
    rows: ArrangedRows,
    scored: Scored,
    adversary: Smoothed,
    leverage: Floats | None,
    sampling: Sampling,
) -> Floats:
    """What a per-row adversary's response adds, before its constraints are eliminated.

    For each ``Sensitivity`` this is Σ W·a·aᵀ, where a is the row's gradient and then two entries
    for its constraints. Taking both from the same rows keeps the Schur complement semidefinite.
    """
    terms = adversary.sensitivities(scored.losses)
    size = len(scored.slopes) * len(sampling.scaling.gain)
    grams = np.zeros((len(terms), size + 2, size + 2))
    reach = np.einsum("kn,kn->n", scored.slopes, scored.slopes)
    reach *= 1.0 if leverage is None else leverage
    features_of = _feature_reader(rows, sampling, 1)
    for gram, term in zip(grams, terms, strict=True):
        constraints = term.constraints
        weights = term.weights * rows.weights
        floor = weights @ reach / (10 * weights.sum() + 1e-300)
        importance = weights * (reach + floor + 1e-100)
        index, inflation = _draw(importance, sampling, len(scored.slopes))
        roots = np.sqrt(weights[index] * inflation)
        for part in _chunks(len(index), size):
            features = features_of(index[part])
            stacked: Floats = np.zeros((len(features), size + 2), sampling.dtype)
            slopes: Floats = (scored.slopes[:, index[part]] * roots[part]).T.astype(sampling.dtype)
            stacked[:, :size] = (slopes[:, :, None] * features[:, None, :]).reshape(-1, size)
            if term.blocks is not None:
                means = _block_gradients(rows, scored, term, index[part], sampling.scaling)
                stacked[:, :size] -= roots[part, None] * means
            held = constraints[:, index[part]] * roots[part]
            stacked[:, size : size + len(constraints)] = held.T
            gram += stacked.T @ stacked
    return grams


def _block_gradients(
    rows: ArrangedRows, scored: Scored, term: Sensitivity, index: Indices, scaling: Scaling
) -> Floats:
    """The mean gradient in the block of each of the rows ``index``."""
    assert term.blocks is not None
    blocks, inverse = np.unique(term.blocks[index], return_inverse=True)
    means = term.block_means(rows.weights)[blocks]
    raw = [np.column_stack([dense((means * s) @ rows.X), means @ s]) for s in scored.slopes]
    gradients: Floats = scaling.gradient(np.stack(raw, axis=1))[inverse]
    return gradients


def _own_curvatures(curvatures: Floats) -> Floats:
    """The diagonal of each row's Hessian in its scores."""
    if len(curvatures) == 1:
        return curvatures
    own: Floats = curvatures * (-1 / curvatures.sum(axis=0))
    own += 1
    own *= curvatures
    return np.abs(own, out=own)


def _draw(importance: Floats, sampling: Sampling, n_scores: int = 1) -> tuple[Indices, Floats]:
    """Rows drawn without repeats, and the inverse of each one's chance."""
    budget = np.inf if sampling.share is None else sampling.share * n_scores * len(importance)
    total = importance.sum()
    if budget >= len(importance) or not total > 1e-200:
        index = np.flatnonzero(importance > 1e-20 * total)
        return index, np.ones(len(index))
    chance = importance * (budget / total)
    for _ in range(4):  # rows that are certain to be drawn leave budget for the others
        np.minimum(chance, 1.0, out=chance)
        if (expected := chance.sum()) > 0.7 * budget:
            break
        chance *= min((budget / expected) ** 2, 1e4)
    cumulative = np.cumsum(np.minimum(chance, 1.0, out=chance))
    index = np.searchsorted(cumulative, np.arange(0.5, cumulative[-1]))
    return index, 1 / chance[index]


def _chunks(n_rows: int, width: int) -> list[slice]:
    """Cache-sized parts of so many rows."""
    return slices(n_rows, max(512, _CHUNK_CELLS // width))


def _feature_reader(
    rows: ArrangedRows, sampling: Sampling, n_samples: int
) -> Callable[[Indices], Floats]:
    """A function that gives the scaled features of some rows, for ``n_samples`` samples of them."""

    def scale(index: Indices) -> Floats:
        return sampling.scaling.features(dense(take_rows(rows.X, index)), sampling.dtype)

    if n_samples * min(sampling.share or 1, 1) <= 1 or sparse.issparse(rows.X):
        return scale
    # The samples overlap, so scaling every row once is quicker.
    width = len(sampling.scaling.gain)
    scaled: Floats = np.empty((len(rows), width), sampling.dtype)
    every = np.arange(len(rows))
    for part in _chunks(len(rows), width):
        scaled[part] = scale(every[part])
    return lambda index: scaled.take(index, axis=0)


def _add_all_pairs(
    pairs: Floats, rows: ArrangedRows, curvatures: Floats, weights: Floats, sampling: Sampling
) -> None:
    """Add every row's term for each pair of classes to the lower triangle of ``pairs``."""
    index = np.flatnonzero(weights)
    n_scores = len(curvatures)
    features_of = _feature_reader(rows, sampling, 1)
    for part in _chunks(len(index), n_scores * pairs.shape[-1]):
        features = features_of(index[part])
        shares = curvatures[:, index[part]]
        scale = weights[index[part]] / shares.sum(axis=0)
        # Tiny shares are dropped, because subnormal numbers slow a matrix product a hundredfold.
        shares[shares < 1e-15] = 0
        spread: Floats = (shares[:, None, :] * features.T).astype(sampling.dtype, copy=False)
        for k in range(1, n_scores):
            own = features * (scale * shares[k]).astype(sampling.dtype)[:, None]
            pairs[k, :k] += (spread[:k].reshape(-1, len(own)) @ own).reshape(pairs[k, :k].shape)


def _add_drawn_pairs(
    pairs: Floats,
    rows: ArrangedRows,
    curvatures: Floats,
    importance: Floats,
    leverage: Floats,
    sampling: Sampling,
) -> None:
    """Like `_add_all_pairs`, from a sample of the terms.

    Each class draws the same number of rows, and for each row a rival class by its share.
    """
    assert sampling.share is not None
    n_scores = len(curvatures)
    draws = max(1, round(sampling.share * len(rows)))
    spots = (np.arange(draws) + 0.5) / draws
    totals = np.empty(n_scores)
    index = np.empty(n_scores * draws, np.intp)
    for k, curvature in enumerate(_own_curvatures(curvatures)):
        cumulative = np.cumsum(curvature * importance)
        totals[k] = cumulative[-1]
        index[k * draws : (k + 1) * draws] = np.searchsorted(cumulative, spots * totals[k])
    own = np.repeat(np.arange(n_scores), draws)
    rivals = curvatures.take(index, axis=1)
    rivals[own, np.arange(len(own))] = 0
    for k in range(1, n_scores):
        rivals[k] += rivals[k - 1]
    uniforms = np.arange(1, len(own) + 1) * _GOLDEN
    uniforms -= np.floor(uniforms)  # evenly spread over [0, 1)
    rival = (rivals < (rivals[-1] * uniforms).astype(rivals.dtype)).sum(axis=0)
    # Either class of a pair may draw a term, so its chance is the sum of both.
    rates = draws / (totals + 1e-300)
    roots = np.sqrt((own != rival) / (leverage[index] * (rates[own] + rates[rival])))
    pair = np.maximum(own, rival) * n_scores + np.minimum(own, rival)
    order = np.argsort(pair.astype(np.min_scalar_type(n_scores**2)), kind="stable")
    pair = pair[order]
    roots = roots[order].astype(sampling.dtype)
    flat = pairs.reshape(-1, *pairs.shape[2:])
    index = index[order]
    features_of = _feature_reader(rows, sampling, n_scores)
    for part in _chunks(len(index), pairs.shape[-1]):
        features = features_of(index[part])
        features *= roots[part, None]
        found, starts = np.unique(pair[part], return_index=True)
        ends = pairwise([*starts.tolist(), len(features)])
        for which, (start, stop) in zip(found.tolist(), ends, strict=True):
            block = features[start:stop]
            flat[which] += np.dot(block.T, block)
