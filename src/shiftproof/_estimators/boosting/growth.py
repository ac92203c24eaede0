"""The refit: the rounds and weights that validation found, grown on all rows or shard by shard."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._typing import Floats
from .trees import GrowingBooster, TreeOptions, WeightedTargets, WeightFactors
from .validation import BoostingRun

if TYPE_CHECKING:
    import lightgbm as lgb

# More rows support more rounds: as their fourth root, and up to this many times the sample's.
_MOST_GROWTH = 3.0


@dataclass(frozen=True)
class Growth:
    """A booster that has grown ``rounds`` of its ``all_rounds``, and holds no training rows.

    ``updates`` has the adversary's factors by the round in which they take effect.
    """

    options: TreeOptions
    updates: dict[int, WeightFactors]
    all_rounds: int
    intercept: Floats
    rounds: int = 0
    trees: Any = None

    @classmethod
    def after(cls, run: BoostingRun, options: TreeOptions, ratio: float) -> Growth:
        """The plan for ``ratio`` times the rows that ``run`` validated."""
        starts = np.cumsum([0, *(rounds for rounds, _ in run.schedule)]).tolist()
        pairs = zip(starts, run.schedule, strict=False)
        updates = {start: factors for start, (_, factors) in pairs if factors is not None}
        all_rounds = round(min(ratio**0.25, _MOST_GROWTH) * run.rounds)
        return cls(options, updates, all_rounds, np.zeros(options.loss.n_scores))

    def until(self, end: int, data: lgb.Dataset, rows: WeightedTargets) -> Growth:
        """Go on up to the round ``end`` on these rows, whose ``data`` must keep its raw values."""
        # The seed moves on, or each shard would draw the same features and split points.
        params = self.options.params | {"seed": self.options.params["seed"] + self.rounds}
        booster = GrowingBooster(replace(self.options, params=params), data, rows, self.trees)
        if self.rounds:
            past = [factors for start, factors in self.updates.items() if start < self.rounds]
            booster.resume(self.rounds, self.intercept, past[-1] if past else None)
        while booster.rounds < end:
            booster.grow(1, self.updates.get(booster.rounds))
        return replace(self, rounds=end, trees=booster.with_link(), intercept=booster.intercept)
