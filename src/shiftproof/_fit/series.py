"""The series member: each entity's recent level with its seasonal profile, shrunk toward its kin.

The effects are fitted one table at a time, from the broadest to the narrowest, each to what the
earlier ones leave. Under a log link they multiply.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from .._data.rows import Rows
from .._estimators.learner import Fold, Trial
from .._model.entities import Key, LookupTerm
from .._model.members import AdditiveModel
from .._typing import Floats, Indices
from .entities import Entities
from .features import EncodedRows, encoded
from .task import Task, TaskLearner, ceiling_of

# Each effect is shrunk toward none as if by so many rows.
_LEVEL_PRIOR, _RECENT_PRIOR = 0.1, 1.0
_PROFILE_PRIORS = (1.0, 10.0)
# The half-lives of the recent level, in horizons.
_HALF_LIVES = (0.1, 0.4, 2.0)
_SEASONS = (("hour",), ("weekday",), ("hour", "weekday"), ("holiday",), ("month",), ("week",))
_SMALLEST_RATIO = 0.01


class SeriesSetting(NamedTuple):
    """The prior rows of a seasonal effect, and the half-life of the recent level in horizons."""

    profile_prior: float
    half_life: float


class SeriesMember(TaskLearner):
    """A regression that reads only the time and the key of the series, which may be empty."""

    reads_series = True

    def __init__(self, name: str, task: Task, entities: Callable[[EncodedRows], Entities]) -> None:
        super().__init__(name, task)
        self.loss = task.mean_loss
        self.entities = entities

    def cross_validate(self, folds: Sequence[Fold]) -> Iterator[Trial]:
        series = [self._series(encoded(fold.train)) for fold in folds]
        tests = [encoded(fold.test).trees for fold in folds]
        codes = [[key.codes(X) for key in each.keys] for each, X in zip(series, tests, strict=True)]
        for setting in map(SeriesSetting._make, product(_PROFILE_PRIORS, _HALF_LIVES)):
            models = [each.model(setting) for each in series]
            scores = []
            for model, found in zip(models, codes, strict=True):
                tables = (
                    np.append(t.effects, 0.0) for t in model.terms if isinstance(t, LookupTerm)
                )
                pairs = zip(tables, found, strict=True)
                scores.append(model.intercept + sum(table[cells] for table, cells in pairs))
            yield self.task.trial(setting, models, np.concatenate(scores)[None])

    def fit(self, rows: Rows, setting: SeriesSetting) -> AdditiveModel:
        return self._series(encoded(rows)).model(setting)

    def training_scores(
        self, model: AdditiveModel, rows: EncodedRows, setting: SeriesSetting
    ) -> Floats:
        """The scores of the rows that trained ``model``."""
        return model.scores(rows)

    def _series(self, rows: EncodedRows) -> "_Series":
        ceiling = ceiling_of(self.loss, rows)
        return _Series(
            rows, self.weights(rows), self.entities(rows).series, self.loss.link, ceiling
        )


class _Series:
    """The tables of one fit: ``levels`` for the series and its kin, and ``profiles``."""

    def __init__(
        self, rows: EncodedRows, weights: Floats, series: tuple[int, ...], link: str, ceiling: float
    ) -> None:
        timeline, matrix = rows.encoding.timeline, rows.trees
        assert timeline is not None
        self.link, self.ceiling = link, ceiling
        self.y = np.maximum(rows.target, 0) if link == "log" else rows.target
        self.weights = weights / weights.mean()
        self.last = float(rows.times.max())
        self.ages = (self.last - rows.times) / timeline.horizon
        kin = list(dict.fromkeys([(), *((column,) for column in series), series]))
        seasons = season_columns(rows, _SEASONS)
        # No cell is one row, whose label it would give away.
        self.levels = [Key.learn(matrix, each, 2) for each in kin]
        self.profiles = [Key.learn(matrix, k + s, 2) for s in seasons for k in kin]
        self.keys = [key for key, _ in (*self.levels, *self.profiles, *self.levels)]
        mean = np.average(self.y, weights=weights)
        self.intercept = float(np.log(max(mean, 1e-100)) if link == "log" else mean)

    def model(self, setting: SeriesSetting) -> AdditiveModel:
        """Rows of the past have the long-run levels, and later ones the recent levels too."""
        recent = self.weights * 0.5 ** (self.ages / setting.half_life)
        steps = [
            *((table, self.weights, _LEVEL_PRIOR, -np.inf) for table in self.levels),
            *((table, self.weights, setting.profile_prior, -np.inf) for table in self.profiles),
            *((table, recent, _RECENT_PRIOR, self.last) for table in self.levels),
        ]
        scores = np.full(len(self.y), self.intercept)
        terms = []
        for (key, codes), weights, prior, after in steps:
            effects = self._effects(len(key), codes, scores, weights, prior)
            scores = scores + np.append(effects, 0.0)[codes]
            terms.append(LookupTerm(key, effects, after))
        return AdditiveModel(self.link, np.array([self.intercept]), tuple(terms), self.ceiling)

    def _effects(
        self, size: int, codes: Indices, scores: Floats, weights: Floats, prior: float
    ) -> Floats:
        """Each cell's mean miss, or its ratio to the prediction, shrunk by ``prior`` rows."""

        def sums(values: Floats | float) -> Floats:
            return np.bincount(codes + 1, weights * values, size + 1)[1:].astype(np.float64)

        mass = sums(1.0)
        if self.link != "log":
            return sums(self.y - scores) / (mass + prior)
        ratio = sums(self.y) / np.maximum(sums(np.exp(scores)), 1e-300)
        return np.log(np.maximum(1 + (ratio - 1) * mass / (mass + prior), _SMALLEST_RATIO))


def season_columns(rows: EncodedRows, seasons: Sequence[tuple[str, ...]]) -> list[tuple[int, ...]]:
    """The columns of the trees' matrix for each of the ``seasons`` that the calendar has."""
    timeline = rows.encoding.timeline
    names = [] if timeline is None else timeline.names
    places = {name: len(rows.encoding.categories) + j for j, name in enumerate(names)}
    return [tuple(places[name] for name in each) for each in seasons if set(each) <= set(places)]
