"""How some labelled rows differ from a model's scores, as corrections of three kinds."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .._estimators.boosting.features import categorical_positions
from .._estimators.encoding import Encoding
from .._losses.base import Loss
from .._losses.measure import Brier
from .._typing import Floats, Indices, Matrix, Targets
from .correction import Correction
from .drift import ScoreProblem, centre_and_spread, free_fit, noise_level
from .entities import Key, LookupTerm
from .members import TreeTerm
from .monotone import Signs, least_slope, tree_constraints

LEVEL, ENTITIES, TREES = "level and slope", "levels of entities", "trees on the errors"
FEWEST_FOR_TREES = 40
_MOST_FOR_TREES = 5000
_ROUNDS = 30
_SLOPE_VARIANCE = 0.1
# An entity needs so many rows, and its effect is shrunk as if as many more had shown none.
_ROWS_PER_ENTITY = 3


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Labelled rows in time, with the ``scores`` of a model that they did not train.

    ``trees`` is their matrix under ``encoding``, if corrections may read features. ``series`` has
    the columns of it that name an entity. The model has the ``signs`` of its monotone columns.
    """

    loss: Loss
    scores: Floats
    target: Targets
    weights: Floats
    times: Floats
    encoding: Encoding | None = None
    trees: Matrix = None
    series: tuple[int, ...] = ()
    signs: Signs = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: Indices) -> Self:
        return replace(
            self,
            scores=self.scores[:, rows],
            target=self.target[rows],
            weights=self.weights[rows],
            times=self.times[rows],
            trees=None if self.trees is None else self.trees[rows],
        )

    def risk(self, change: Floats | float = 0.0) -> float:
        """The mean proper loss, with ``change`` added to the scores."""
        measure = Brier() if self.loss.for_classes else self.loss
        losses = measure.judge(self.loss.predictions(self.scores + change), self.target)
        return float(np.average(losses, weights=self.weights))


def fit_changes(rows: ScoredRows, *, rich: bool = True) -> dict[str, Correction]:
    """A correction of each kind that suits the rows, fitted to what the earlier kinds leave."""
    noise = noise_level(rows.loss, rows.scores, rows.target, rows.weights)
    problem = ScoreProblem.of(rows.loss, rows.scores, rows.target, rows.weights, noise)
    found = {LEVEL: _level_and_slope(problem, rows.signs)}
    if not rich or rows.encoding is None:
        return found
    scores = rows.scores + found[LEVEL].change(rows.scores, rows)
    if rows.series and len(scores) == 1 and rows.loss.smooth:
        found[ENTITIES] = _entity_levels(rows, scores)
        scores = scores + found[ENTITIES].change(scores, rows)
    if len(rows) >= FEWEST_FOR_TREES:
        sample = np.arange(0, len(rows), 1 + len(rows) // _MOST_FOR_TREES)
        matrix = rows.trees[sample]
        # A step from one date to the next would be taken for a lasting one.
        matrix[:, len(rows.encoding.categories) :] = 0
        left = replace(problem, scores=scores).take(sample)
        found[TREES] = fit_trees(left, matrix, rows.encoding, _ROUNDS, rows.signs)
    return found


def fit_trees(
    problem: ScoreProblem, matrix: Matrix, encoding: Encoding, rounds: int, signs: Signs
) -> Correction:
    """Boost small trees on the errors of the problem's scores."""
    from .._estimators.boosting.trees import GrowingBooster, TreeOptions, WeightedTargets, bin_rows

    n_rows = len(problem.target)
    params: dict[str, Any] = {
        "learning_rate": 0.08,
        "num_leaves": int(np.clip(n_rows // 40, 4, 20)),
        "min_data_in_leaf": int(np.clip(n_rows // 40, 4, 15)),
        "min_data_in_bin": 3,
        "min_data_per_group": 10,
        "feature_fraction": 0.6,
        "lambda_l2": 1.0 if problem.loss.for_classes else 4.0,
        "max_bin": 63,
        "feature_pre_filter": False,
        "deterministic": True,
        "force_row_wise": True,
        "verbosity": -1,
    }
    params |= tree_constraints(encoding, signs)
    options = TreeOptions(problem.loss, params, lambda _: {})
    targets = WeightedTargets(problem.target, problem.weights, None, problem.scores)
    binned = bin_rows(params, matrix, categorical_positions(encoding.categories))
    booster = GrowingBooster(options, binned, targets)
    booster.grow(rounds, None)
    term = TreeTerm(booster.detached(), rounds)
    return Correction(np.zeros(len(problem.scores)) + booster.intercept, 0.0, terms=((1.0, term),))


def _level_and_slope(problem: ScoreProblem, signs: Signs) -> Correction:
    """The best level and slope, shrunk as by James and Stein for the noise of the rows."""
    levels, tilt, change = free_fit(problem)
    evidence = 2 * np.sum(problem.costs(0.0) - problem.costs(change))
    share = max(1 - (len(levels) + 1) / evidence, 0.0) if evidence > 0 else 0.0
    centre, spread = centre_and_spread(problem.scores)
    # Scores that hardly vary say little of a slope, which later scores would then magnify.
    variance = (problem.unit / spread) ** 2 / len(problem.target)
    tilt /= 1 + variance / _SLOPE_VARIANCE
    slope = max(share * problem.unit * tilt / spread, least_slope(signs))
    return Correction(share * problem.unit * levels - slope * centre, slope)


def _entity_levels(rows: ScoredRows, scores: Floats) -> Correction:
    """One Newton step on the level of each entity."""
    key, codes = Key.learn(rows.trees, rows.series, _ROWS_PER_ENTITY)
    expansion = rows.loss.expand(scores, rows.target, 0.0)
    weights = rows.weights / rows.weights.mean()
    gradient, curvature = (
        weights * np.broadcast_to(each, scores.shape)[0]
        for each in (expansion.gradient, expansion.curvature)
    )
    totals, mass = (np.bincount(codes + 1, x, len(key) + 1)[1:] for x in (gradient, curvature))
    effects = -totals / (mass + _ROWS_PER_ENTITY * curvature.mean() + 1e-300)
    return Correction(np.zeros(1), 0.0, terms=((1.0, LookupTerm(key, effects)),))
