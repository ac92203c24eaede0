"""Corrections from none to rich, and their mean under the weights that validation gives them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._data.folds import Splits
from .._estimators.encoding import Encoding, with_columns
from .._model.changes import FEWEST_FOR_TREES, LEVEL, TREES, fit_trees
from .._model.correction import Correction, sum_corrections
from .._model.drift import DriftPrior, ScoreProblem, centre_and_spread
from .._model.members import FeatureRange, LinearTerm
from .._model.monotone import Signs, least_slope, linear_signs
from .._typing import Floats, Indices, Matrix

FEATURES = "effects of features"

# Factors on history's variance, with their prior probabilities. The future may differ far more.
_SCALES = {1.0: 0.55, 8.0: 0.1, 100.0: 0.02}
_UNCHANGED = 0.3
# The prior variance of the features' joint effect on the score, with its probability.
_FEATURE_VARIANCES = {0.1: 0.02, 1.5: 0.005}
_FEATURE_SCALE = 8.0
_TREE_ROUNDS = {25: 0.01, 100: 0.003}
_FEWEST_FOR_FEATURES = 20
_MOST_FEATURES = 2000
# Validation on few rows is noisy, so its evidence counts for less than a likelihood would.
_EVIDENCE = 0.6
_SMALLEST_WEIGHT = 0.05


class Matrices(NamedTuple):
    """The new rows' features, as the terms of a correction read them."""

    linear: Matrix
    trees: Matrix

    def take(self, rows: Indices) -> "Matrices":
        return Matrices(self.linear[rows], self.trees[rows])


class CandidateCorrection(NamedTuple):
    """One kind of correction, its prior probability, and how to fit it to some rows."""

    kind: str | None
    probability: float
    fit: Callable[[Indices], Correction]


@dataclass(frozen=True)
class Chosen:
    """The correction, the weight of each kind in it, and the rows' held-out scores under it."""

    correction: Correction
    kinds: dict[str, float]
    scores: Floats


@dataclass(frozen=True)
class Corrector:
    """Fits corrections of ``problem``. Without an encoding, only level and slope can change."""

    problem: ScoreProblem
    prior: DriftPrior
    encoding: Encoding | None
    matrices: Matrices | None
    signs: Signs

    def choose(self, splits: Splits) -> Chosen:
        """Weight each candidate by its prior and by the likelihood of the rows that it held out."""
        problem = self.problem
        candidates = self._candidates()
        changes = np.zeros((len(candidates), *problem.scores.shape))
        for change, candidate in zip(changes, candidates, strict=True):
            for train, test in splits:
                change[:, test] = self._change(candidate.fit(train), test)
        costs = np.array([problem.costs(change) for change in changes])
        priors = np.log([candidate.probability for candidate in candidates])
        weights = _posterior(priors, costs.sum(axis=1))
        # Each fold is judged under weights that its own rows had no part in.
        scores = problem.scores.copy()
        for train, test in splits:
            fold_weights = _posterior(priors, costs[:, train].sum(axis=1))
            scores[:, test] += np.tensordot(fold_weights, changes[:, :, test], 1)
        kept = [candidate for candidate, weight in zip(candidates, weights, strict=True) if weight]
        weights = weights[weights > 0]
        fitted = [candidate.fit(np.arange(len(problem.target))) for candidate in kept]
        kinds: dict[str, float] = {}
        for candidate, weight in zip(kept, weights.tolist(), strict=True):
            if candidate.kind is not None:
                kinds[candidate.kind] = kinds.get(candidate.kind, 0.0) + weight
        return Chosen(sum_corrections(fitted, weights, self.encoding), kinds, scores)

    def _candidates(self) -> list[CandidateCorrection]:
        n_rows = len(self.problem.target)
        nothing = Correction(np.zeros(len(self.problem.scores)), 0.0)
        found = [CandidateCorrection(None, _UNCHANGED, lambda _: nothing)]
        found += [
            CandidateCorrection(LEVEL, p, partial(self._linear, scale))
            for scale, p in _SCALES.items()
        ]
        if self.matrices is None:
            return found
        if n_rows >= _FEWEST_FOR_FEATURES and self.matrices.linear.shape[1] <= _MOST_FEATURES:
            for variance, p in _FEATURE_VARIANCES.items():
                fit = partial(self._linear, _FEATURE_SCALE, feature_variance=variance)
                found.append(CandidateCorrection(FEATURES, p, fit))
        if n_rows >= FEWEST_FOR_TREES:
            found += [
                CandidateCorrection(TREES, p, partial(self._trees, n))
                for n, p in _TREE_ROUNDS.items()
            ]
        return found

    def _change(self, correction: Correction, rows: Indices) -> Floats:
        features = self.matrices.take(rows) if correction.terms and self.matrices else None
        return correction.change(self.problem.scores[:, rows], features)

    def _linear(self, scale: float, rows: Indices, feature_variance: float = 0.0) -> Correction:
        """Fit the level and the slope, under ``scale`` times the prior's variances.

        With a ``feature_variance``, the effects of the features are fitted too.
        """
        problem = self.problem.take(rows)
        centre, spread = centre_and_spread(self.problem.scores)
        basis = np.ones((len(rows), 1))
        deviations = np.sqrt([scale * self.prior.level])
        signs = np.zeros(1)
        if feature_variance and self.matrices is not None:
            linear = self.matrices.linear
            basis = with_columns(linear[rows], [np.ones(len(rows))])
            # Logits vary more than a regression's scores, which are in units of the noise.
            variance = feature_variance * (4 if problem.loss.for_classes else 1) / _size(linear)
            deviations = np.r_[np.full(linear.shape[1], np.sqrt(variance)), deviations]
            if self.signs and self.encoding is not None:
                signs = np.r_[linear_signs(self.encoding, self.signs), signs]
        slope_basis = (problem.scores - centre[:, None]) / spread
        tilt_deviation = np.sqrt(scale * self.prior.slope)
        coef, tilt = problem.fit(basis, deviations, slope_basis, tilt_deviation, signs)
        # A slope below −1 reverses the model's ranking, for which a few rows are weak evidence.
        least = -1.0 if len(rows) < _FEWEST_FOR_FEATURES else least_slope(self.signs)
        slope = max(problem.unit * tilt / spread, least)
        correction = Correction(problem.unit * coef[-1] - slope * centre, slope)
        if len(coef) == 1 or self.matrices is None:
            return correction
        term = LinearTerm(FeatureRange.of(self.matrices.linear), problem.unit * coef[:-1].copy())
        return replace(correction, terms=((1.0, term),))

    def _trees(self, rounds: int, rows: Indices) -> Correction:
        """Fit the level and the slope, and then boost small trees on the errors that remain."""
        assert self.matrices is not None
        assert self.encoding is not None
        start = self._linear(_FEATURE_SCALE, rows)
        problem = self.problem.take(rows)
        problem = replace(problem, scores=problem.scores + self._change(start, rows))
        trees = fit_trees(problem, self.matrices.trees[rows], self.encoding, rounds, self.signs)
        return replace(start, level=start.level + trees.level, terms=trees.terms)


def _size(matrix: Matrix) -> float:
    """The mean squared length of a row."""
    squares = matrix.multiply(matrix) if hasattr(matrix, "multiply") else matrix**2
    return float(squares.sum() / matrix.shape[0]) or 1.0


def _posterior(log_priors: Floats, costs: Floats) -> Floats:
    """The candidates' weights, given their negative log-likelihoods. Small ones become zero."""
    costs = np.nan_to_num(costs, nan=np.inf, posinf=1e300)
    weights = softmax(log_priors - _EVIDENCE * costs)
    weights[weights < _SMALLEST_WEIGHT] = 0.0
    return np.asarray(weights / weights.sum())
