"""The size of the shift, from how far the mix moved between past environments."""

from decimal import ROUND_UP, Context

import numpy as np

from .._data.groups import Groups, encode
from .._estimators.plan import Plan
from .._estimators.training_data import TrainingData
from .._shifts.base import Reweighting
from .._spelling import option
from .._typing import Floats

_COVERAGE = 0.9
_SMALLEST_RADIUS = 0.01
_TARGET_BINS = 10
_NOISE_DRAWS = 4
# Rounding down would leave out the environment that set the radius.
_TWO_DIGITS_UP = Context(prec=2, rounding=ROUND_UP)


def shift_from_history(data: TrainingData, plan: Plan) -> tuple[Reweighting, str]:
    """The default shift, resized to cover nine in ten past environments, and why in words."""
    assert plan.environments is not None
    family = data.reweighting(option("shift", "auto"))
    cells, what = _what_moves(data, plan.environments)
    pairs = plan.environments.codes * len(cells) + cells.codes
    size = len(plan.environments) * len(cells)
    table = np.asarray(np.bincount(pairs, data.weights, size), float).reshape(-1, len(cells))
    overall = table.sum(axis=0) / table.sum()
    rng = np.random.default_rng(0)

    def excess(mix: Floats, rows: int) -> float:
        """An environment's distance, less what sampling its rows would give by itself."""
        draws = rng.multinomial(rows, overall, _NOISE_DRAWS)
        noise = np.mean([family.distance(draw, overall) for draw in draws])
        return float(family.distance(mix, overall) - noise)

    distances = list(map(excess, table, plan.environments.sums().astype(int)))
    covered = np.quantile(distances, _COVERAGE, method="inverted_cdf")
    radius = float(_TWO_DIGITS_UP.create_decimal(str(max(covered, _SMALLEST_RADIUS))))
    shift = family.with_radius(radius)
    count = int(np.count_nonzero(np.array(distances) <= radius))
    reason = (
        f"The worst case is sized by history: it covers how far the mix of {what} moved in "
        f"{count} of {len(distances)} past {plan.noun}s."
    )
    return shift, reason


def _what_moves(data: TrainingData, environments: Groups) -> tuple[Groups, str]:
    """The groups that shift, unless they are the environments themselves; and else the target."""
    if data.groups is not None and "group" in data.by:
        # Where each group lies in one environment, its share says nothing of how mixes move.
        pairs = encode(data.groups.codes).cross(encode(environments.codes))
        if len(pairs) > len(data.groups):
            return data.groups, "groups and classes" if "class" in data.by else "groups"
    if data.classes is not None:
        return encode(data.target), "classes"
    edges = np.quantile(data.target, np.linspace(0, 1, _TARGET_BINS + 1)[1:-1])
    return encode(np.searchsorted(edges, data.target)), "low and high targets"
