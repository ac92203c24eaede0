"""One decision offset per class, tuned for worst-case error on held-out scores.

Scores have shape (classes, rows), and the prediction is the class of the largest score + offset.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from .._data.groups import encode
from .._typing import Floats, Indices
from .adversary import HeldOutAdversary

# Quantiles of each class's scores that are tried as a threshold between two classes.
_LEVELS = (0.0, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99, 1.0)
_BANDWIDTH = 0.7
_CHANCE = 0.7
_PARTS = 5
# With more than two classes, an offset of one spread must save a row's worth of worst-case error.
_RIDGE = 2.0


def per_class(scores: Floats) -> Floats:
    """Give the single score of a two-class model, of shape (1, rows), its row of zeros."""
    return np.concatenate([np.zeros_like(scores), scores]) if len(scores) == 1 else scores


def among_all_classes(scores: Floats, known: Indices, n_classes: int) -> Floats:
    """Spread the scores of the ``known`` classes over all. One that a fold lacked scores lowest."""
    complete = np.full((n_classes, scores.shape[1]), scores.min() - 1, dtype=np.float64)
    complete[known] = scores
    return complete


class Smoothing(NamedTuple):
    """Options of `SmoothedErrors`. ``least_bandwidth`` is in the units of the scores."""

    costs: Floats | None = None
    least_bandwidth: float = 0.0
    shrinks: bool = True


_PLAIN = Smoothing()


class SmoothedErrors:
    """Each held-out row's error, with the step at zero margin smoothed into a sigmoid.

    A class of m rows gets the bandwidth 0.7·σ·m^(−1/3), where σ is the spread of the margins within
    classes. That is the best rate for estimating a distribution function; it also keeps the
    boundary well clear of a class known from only a few rows. With ``costs``, each error
    counts by its share of the largest cost.
    """

    def __init__(
        self,
        scores: Floats,
        classes: Indices,
        adversary: HeldOutAdversary,
        smoothing: Smoothing = _PLAIN,
    ) -> None:
        self.shrinks = smoothing.shrinks
        costs = smoothing.costs
        self.costs = None if costs is None else costs / (costs.max() or 1.0)
        self.classes = classes
        self.adversary = adversary
        self.n_classes = len(scores)
        rows = np.arange(len(classes))
        self._own = scores[classes, rows]
        if self.n_classes == 2:
            self._rivals = scores[1 - classes, rows]
        else:
            self._rivals = np.array(scores.T, order="C")
            self._rivals[rows, classes] = -np.inf
        self.counts = np.bincount(classes, minlength=self.n_classes)
        margins, _ = self.margins(np.zeros(self.n_classes))
        centres = np.bincount(classes, margins, self.n_classes) / np.maximum(self.counts, 1)
        self.spread = _spread(margins - centres[classes]) or float(np.abs(margins).mean()) or 1.0
        bandwidths = _BANDWIDTH * self.spread / np.cbrt(self.counts[classes])
        self.bandwidths = np.maximum(bandwidths, smoothing.least_bandwidth)

    def margins(self, offsets: Floats) -> tuple[Floats, Indices]:
        """Each row's lead over its strongest rival class, and that class."""
        if self.n_classes == 2:
            rival = 1 - self.classes
            best = self._rivals + offsets[rival]
        else:
            shifted = self._rivals + offsets
            rival = shifted.argmax(axis=1)
            best = shifted[np.arange(len(rival)), rival]
        return self._own + offsets[self.classes] - best, rival

    def errors(self, offsets: Floats, widen: float = 1.0) -> Floats:
        """The smoothed errors."""
        margins, rival = self.margins(offsets)
        errors: Floats = self._prices(rival) * expit(-margins / (widen * self.bandwidths))
        return errors

    def _prices(self, rival: Indices) -> Floats | float:
        return 1.0 if self.costs is None else self.costs[self.classes, rival]

    def best_of(self, candidates: Floats) -> Floats:
        """The line of ``candidates`` with the lowest worst case."""
        adversary = self.adversary
        means = np.array([adversary.means(self.errors(each)) for each in candidates])
        risks = np.vecdot(adversary.worst_mixes(means), means)
        best: Floats = candidates[risks.argmin()]
        return best

    def shrink(self, offsets: Floats) -> Floats:
        """Scale offsets down as James and Stein do, to zero if they only fit noise.

        Both the move of the classes' errors and the gain in worst-case error must stand out.
        """
        if not self.shrinks:
            return offsets
        before, after = self.errors(np.zeros(self.n_classes)), self.errors(offsets)
        evidence = min(self._move_evidence(before, after), self._gain_evidence(before, after))
        return offsets * (1 - 1 / evidence if evidence > 1 else 0.0)

    def _move_evidence(self, before: Floats, after: Floats) -> float:
        """The χ² of the change in each class's error, over what fitting noise would give."""
        by_class = encode(self.classes)
        weights = self.adversary.row_shares
        sizes = by_class.sums(weights) ** 2 / by_class.sums(weights**2)
        first, second = by_class.means(before, weights), by_class.means(after, weights)
        rates = (sizes * (first + second) / 2 + 0.5) / (sizes + 1)
        chi_square = np.sum(sizes * (first - second) ** 2 / (rates * (1 - rates)))
        # Smoothing and the ridge keep noise well below the usual classes − 1.
        return float(chi_square / (_CHANCE * np.sqrt(self.n_classes - 1)))

    def _gain_evidence(self, before: Floats, after: Floats) -> float:
        """The squared z-score of the gain, from each row's paired difference."""
        adversary = self.adversary
        codes = adversary.groups.codes
        change = before - after
        first, second = adversary.assess(before), adversary.assess(after)
        weights = (first.probabilities + second.probabilities)[codes] / 2 * adversary.parts
        variance = np.sum((weights * (change - adversary.means(change)[codes])) ** 2)
        return float(max(first.risk - second.risk, 0.0) ** 2 / (variance + 1e-30))

    def descend(self, start: Floats, *, widen: float = 1.0, max_steps: int = 25) -> Floats:
        """Lower the expected worst case of the smoothed errors, from the offsets ``start``."""
        adversary = self.adversary
        bandwidths = widen * self.bandwidths
        errors = self.errors(start, widen)
        noise = adversary.standard_errors(errors)
        # Steps are measured in bandwidths, so that the optimiser's first one is of the right size.
        unit = float(bandwidths.mean())
        ridge = _RIDGE * (self.n_classes > 2) * (unit / self.spread) ** 2 / len(errors)
        # A class without held-out rows only ever causes errors, so its offset would fall for ever.
        movable = self.counts > 0

        def objective(point: Floats) -> tuple[float, Floats]:
            margins, rival = self.margins(point * unit)
            errors = expit(-margins / bandwidths)
            prices = self._prices(rival)
            case = adversary.respond(adversary.means(prices * errors), noise)
            slopes = case.probabilities[adversary.groups.codes] * adversary.parts
            slopes *= prices * errors * (1 - errors) * (unit / bandwidths)
            gradient = np.bincount(rival, slopes, self.n_classes)
            gradient -= np.bincount(self.classes, slopes, self.n_classes)
            value = case.risk + ridge * (point @ point) / 2 + 1 / len(errors)
            # The logarithm makes the stopping rule relative, whatever the error rate.
            return float(np.log(value)), movable * (gradient + ridge * point) / value

        options = {"maxfun": max_steps, "maxiter": max_steps, "ftol": 1e-4, "gtol": 1e-3}
        result = minimize(objective, start / unit, jac=True, method="L-BFGS-B", options=options)
        offsets: Floats = result.x * unit
        return offsets


def tune_offsets(
    scores: Floats, classes: Indices, adversary: HeldOutAdversary, smoothing: Smoothing = _PLAIN
) -> Floats:
    """The offsets, summing to zero, that minimise worst-case error on these held-out scores."""
    smoothed = SmoothedErrors(scores, classes, adversary, smoothing)
    offsets = smoothed.best_of(_starts(scores, classes))
    # With more classes the starts are sparse, and a wide bandwidth sees past the 0-1 loss's bumps.
    for widen in (1.0,) if len(scores) == 2 else (4.0, 1.0):
        offsets = smoothed.descend(offsets, widen=widen)
    return smoothed.shrink(offsets - offsets.mean())


def cross_fitted_offsets(
    scores: Floats,
    classes: Indices,
    adversary_of: Callable[[Indices], HeldOutAdversary],
    start: Floats,
    smoothing: Smoothing = _PLAIN,
) -> Floats:
    """Offsets for each row, shaped like ``scores``, that are tuned on other rows from ``start``."""
    positions = np.arange(len(classes))
    part = np.empty_like(positions)
    by_group = np.argsort(adversary_of(positions).groups.codes, kind="stable")
    part[by_group] = positions % _PARTS
    offsets = np.zeros_like(scores)
    for judged in (part == k for k in np.unique(part)):
        if len(others := positions[~judged]):
            smoothed = SmoothedErrors(
                scores[:, others], classes[others], adversary_of(others), smoothing
            )
            offsets[:, judged] = smoothed.shrink(smoothed.descend(start))[:, None]
    return offsets


def _starts(scores: Floats, classes: Indices) -> Floats:
    """The offsets to try first. Descent alone would stall wherever one class takes every row."""
    if len(scores) == 2:
        leads = scores[1] - scores[0]
        cuts = [np.quantile(leads[classes == k], _LEVELS) for k in np.unique(classes)]
        middle = np.mean([np.median(each) for each in cuts])
        return np.outer(np.unique(np.concatenate([[0, middle], *cuts])), [1, 0])
    # The mean score of each class, if all classes were equally common.
    counts = np.bincount(classes)
    means = scores @ (1 / counts[classes]) / np.count_nonzero(counts)
    present = np.isin(np.arange(len(scores)), classes)
    return np.outer([0, 0.25, 0.5, 1], present * (means[present].mean() - means))


def _spread(values: Floats) -> float:
    """The standard deviation, or its quartile estimate where heavy tails inflate it."""
    low, high = np.quantile(values[:: 1 + len(values) // 4096], [0.25, 0.75])
    deviation = float(values.std())
    return float(np.clip((high - low) / 1.349, deviation / 4, deviation))
