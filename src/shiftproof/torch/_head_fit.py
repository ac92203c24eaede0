"""Exact linear classifiers on a network's features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data.groups import Groups
from .._losses import make_loss
from .._penalties import Penalty
from .._shifts.base import Reweighting
from .._solvers.linear.results import Settings
from .._solvers.sample import Sample
from .._typing import Floats, Indices

ALPHAS = (1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)
FOLDS = 5
_MOST_ROWS_COMPARED = 1000  # of one group; more would only slow the choice of alpha


class Head(NamedTuple):
    """Logits are ``features @ weight.T + bias``, with one for each class."""

    weight: Floats
    bias: Floats

    def logits(self, features: Floats) -> Floats:
        return features @ self.weight.T + self.bias


def fit_heads(
    features: Floats, labels: Indices, groups: Groups, shift: Reweighting, alphas: Sequence[float]
) -> list[Head]:
    """For each penalty, the head that is best in the worst case around equally large groups.

    The penalty acts on standardised features. Every label from 0 to the largest must occur.
    """
    weights = groups.balanced()
    centre = np.average(features, axis=0, weights=weights)
    spread = np.sqrt(np.average((features - centre) ** 2, axis=0, weights=weights))
    # A unit that hardly ever fires would otherwise get a huge weight.
    spread = np.maximum(spread, 0.1 * spread.mean()) if spread.any() else np.ones_like(spread)
    classes = np.arange(labels.max() + 1)
    rows = Sample((features - centre) / spread, labels, weights, groups, classes)
    loss = make_loss("log_loss", n_classes=len(classes))
    path = [Settings(Penalty(alpha), True, tol=1e-6, max_iter=1000) for alpha in alphas]
    heads = []
    for fit in shift.fit_linear(rows, loss, path):
        weight = fit.coef / spread
        bias = fit.intercept - weight @ centre
        if len(classes) == 2:
            weight = np.concatenate([-weight, weight]) / 2
            bias = np.concatenate([-bias, bias]) / 2
        heads.append(Head(weight, bias))
    return heads


def held_out_risks(features: Floats, labels: Indices, groups: Groups, shift: Reweighting) -> Floats:
    """The worst case of the cross-validated log loss, for each of `ALPHAS`."""
    order = np.random.default_rng(0).permutation(len(labels))
    members = [order[groups.codes[order] == code] for code in range(len(groups))]
    rows = np.concatenate([each[:_MOST_ROWS_COMPARED] for each in members])
    features = features[rows]
    labels = labels[rows]
    groups = groups.take(rows)
    # The rows are sorted by group, so this spreads every group over the folds.
    folds = np.arange(len(rows)) % FOLDS
    losses = np.empty((len(ALPHAS), len(rows)))
    for fold in np.unique(folds):
        held = folds == fold
        heads = fit_heads(features[~held], labels[~held], groups.take(~held), shift, ALPHAS)
        for index, head in enumerate(heads):
            logits = head.logits(features[held])
            own = np.take_along_axis(logits, labels[held, None], axis=1)[:, 0]
            losses[index, held] = np.logaddexp.reduce(logits, axis=1) - own
    return np.array([shift.worst_case(groups.means(each)).risk for each in losses])
