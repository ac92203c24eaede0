"""From held-out predictions to the thresholds of intervals or sets, and from those to new rows.

A regression's score is its signed error over the row's scale, and a class's is −log of its
probability. The error of a rate shrinks with the root of the row's exposure.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._data.groups import Groups, encode, encode_columns
from ..._data.labels import label_texts
from ..._errors import InputError, ShiftproofWarning
from ..._estimators.encoding import Encoding
from ..._losses.links import SMALLEST_PROBABILITY
from ..._shifts.base import Reweighting
from ..._spelling import option
from ..._text import counted, listing
from ..._typing import Floats, Indices, Matrix, Targets
from ..._validation import check_number
from ..forecast import growth_rate
from .blindness import ColumnRange
from .scale import FEWEST_ROWS, Scale, entity_factors, fit_scale, widening
from .thresholds import LEVELS, Scores, find_thresholds

# On a stream, each miss too many moves the logarithm of the width by the first, and a batch of
# nothing but misses by at most the second.
_STEP, _BATCH_STEP = 0.05, 2.0
# A threshold below this grows as this one does, so that one of zero can grow too.
_SMALLEST = 0.05
_MOST_GROUPS = 200


@dataclass(frozen=True, eq=False)
class Conformal:
    """Thresholds of shape (levels, 2): for all rows, and perhaps for each class or named group.

    ``stretch`` is a factor on them, which `adapted` learns. No bound goes below ``floor``.
    ``ranges`` tell where the model is blind.
    """

    thresholds: Floats
    scale: Scale | None
    floor: float
    rows: int
    guarantee: str
    by_class: Floats | None = None
    by_group: dict[str, Floats] | None = None
    stretch: float = 1.0
    largest_batch: int = 0
    ranges: tuple[ColumnRange, ...] = ()

    def intervals(
        self, X: Any, predictions: Floats, coverage: float, groups: Any, exposure: Floats
    ) -> Floats:
        """The lower and upper bound of each row. They always enclose its prediction."""
        assert self.scale is not None
        limits = self._limits(coverage, len(predictions), groups)
        limits = self._stretched(np.maximum(limits * [-1, 1], 0.0)) * [-1, 1]
        scales = self.scale.of(X, predictions) * np.sqrt(exposure)
        bounds = (predictions * exposure)[:, None] + limits * np.maximum(scales, 1e-300)[:, None]
        return np.asarray(np.maximum(bounds, self.floor))

    def sets(
        self, probabilities: Floats, coverage: float, groups: Any = None, *, per_class: bool = False
    ) -> np.ndarray:
        """Whether each class is in each row's set. The likeliest class always is."""
        if per_class:
            assert self.by_class is not None
            highs = self._checked(self.by_class[:, _level(coverage), 1], coverage)
        else:
            highs = self._limits(coverage, len(probabilities), groups)[:, 1:]
        chosen = _conformity_scores(probabilities) <= self._stretched(highs)
        chosen[np.arange(len(chosen)), probabilities.argmax(axis=1)] = True
        return chosen

    def adapted(self, misses: int, n_rows: int, coverage: float) -> "Conformal":
        """Widen after a batch with too many misses, and narrow after one with too few.

        The logarithm of the stretch adds up the misses beyond those allowed. It stays bounded, so
        whatever the stream, its coverage tends to the level (Gibbs and Candès).
        """
        largest = max(self.largest_batch, n_rows)
        step = min(_STEP, _BATCH_STEP / largest)
        stretch = self.stretch * np.exp(step * (misses - (1 - coverage) * n_rows))
        stretch = max(stretch, 1e-3)  # or else a run of hits would take as long to undo
        return replace(self, stretch=float(stretch), largest_batch=largest)

    def needed(
        self, X: Any, predictions: Floats, y: Targets, coverage: float, exposure: Floats
    ) -> Floats:
        """For each row, the least factor on its interval or threshold that would cover it.

        A regression's ``predictions`` and ``y`` are rates.
        """
        sizes = self._stretched(np.maximum(self.thresholds[_level(coverage)] * [-1, 1], 0.0))
        low, high = np.maximum(sizes, 1e-12)
        if self.scale is None:
            scores = _conformity_scores(predictions)[np.arange(len(y)), y]
            return np.where(predictions.argmax(axis=1) == y, 0.0, scores / high)
        scales = np.maximum(self.scale.of(X, predictions), 1e-300)
        scores = (y - predictions) * np.sqrt(exposure) / scales
        return np.asarray(np.maximum(-scores / low, scores / high))

    def completed_by(self, earlier: "Conformal") -> "Conformal":
        """These thresholds, with the ``earlier`` ones wherever there were too few rows for any."""

        def completed(own: Floats | None, other: Floats | None) -> Any:
            if own is None or other is None:
                return own if other is None else other * earlier.stretch
            lacking = np.isposinf(own[:, 1])
            # A higher coverage must not give a narrower interval.
            widest = np.zeros(2) if lacking.all() else own[~lacking][-1]
            low, high = (other * earlier.stretch).T
            wider = np.column_stack([np.minimum(low, widest[0]), np.maximum(high, widest[1])])
            return np.where(lacking[:, None], wider, own)

        own, other = self.by_group or {}, earlier.by_group or {}
        by_group = {name: completed(own.get(name), other.get(name)) for name in other | own}
        by_class = self.by_class
        if by_class is not None and earlier.by_class is not None:
            by_class = np.array(list(map(completed, by_class, earlier.by_class)))
        thresholds = completed(self.thresholds, earlier.thresholds)
        guarantee = self.guarantee
        given = np.isfinite(self.thresholds[:, 1])
        if (np.isfinite(thresholds[:, 1]) & ~given).any():
            highest = LEVELS[given].max(initial=0.0)
            guarantee += f" Above {highest:.1%}, it rests on the earlier calibration."
        return replace(
            self,
            thresholds=thresholds,
            guarantee=guarantee,
            by_class=by_class,
            by_group=by_group or None,
            ranges=earlier.ranges,
        )

    def _stretched(self, sizes: Floats) -> Floats:
        return np.asarray(np.maximum(self.stretch * sizes, (self.stretch - 1) * _SMALLEST))

    def _limits(self, coverage: float, n_rows: int, groups: Any) -> Floats:
        level = _level(coverage)
        if groups is None:
            return np.tile(self._checked(self.thresholds[level], coverage), (n_rows, 1))
        if self.by_group is None:
            raise InputError(
                "Coverage for each group needs a model that was fitted with sample_group. Refit it "
                "so, or pass none here."
            )
        found = encode_columns(groups, n_rows)
        names = label_texts(found.labels)
        if unknown := [name for name in names if name not in self.by_group]:
            raise InputError(
                f"sample_group has {listing(unknown)}, of which no row was held out. Leave out "
                "sample_group for those rows, to cover them on average."
            )
        limits = np.array([self.by_group[name][level] for name in names])
        return self._checked(limits, coverage)[found.codes]

    def _checked(self, limits: Floats, coverage: float) -> Floats:
        """The ``limits``, after a warning if any is infinite."""
        if np.isposinf(limits).any():
            warnings.warn(
                f"There were too few held-out rows, {self.rows:,} in all, for a coverage of "
                f"{coverage:g}, so some predictions rule nothing out. Ask for less, name a smaller "
                "shift, or calibrate on more rows.",
                ShiftproofWarning,
                stacklevel=5,
            )
        return limits


@dataclass(frozen=True, kw_only=True)
class HeldOutRows:
    """Predictions of rows that did not train the model, with what may change about them.

    ``trees`` is their matrix under ``encoding``. ``groups`` are the user's, and ``shifting`` those
    whose mix ``shift`` moves. Without a shift, coverage is over the ``environments``, if any.
    ``index`` tells the rows apart where some were predicted more than once, and ``units`` has a
    code for rows that belong together. In time, ``distances`` are those from the last label that
    trained each prediction, and ``series`` has the columns of ``trees`` that name an entity.
    """

    predictions: Floats
    target: Targets
    weights: Floats
    index: Indices | None = None
    units: Indices | None = None
    distances: Floats | None = None
    series: tuple[int, ...] = ()
    exposure: Floats | None = None
    encoding: Encoding | None = None
    trees: Matrix = None
    shift: Reweighting | None = None
    shifting: Groups | None = None
    groups: Groups | None = None
    environments: Groups | None = None
    environment: str = "domain"
    never_negative: bool = False

    @property
    def draws(self) -> Indices:
        """A code from zero up that the predictions of one unit, or else of one row, share."""
        codes = self.index if self.units is None else self.units
        return np.arange(len(self.target)) if codes is None else encode(codes).codes


def calibrate(held_out: HeldOutRows, scale: tuple[Scale, Floats] | None = None) -> Conformal:
    """Find the thresholds. A regression's ``scale``, with its values here, is learned if absent."""
    predictions, y = held_out.predictions, held_out.target
    used = np.arange(len(y))
    exposure = np.ones(len(y)) if held_out.exposure is None else held_out.exposure
    if predictions.ndim == 2:
        model = None
        values = _conformity_scores(predictions)[used, y]
    else:
        errors = (y - predictions) * np.sqrt(exposure)
        if scale is None:
            splits = _scale_splits(held_out)
            scale = _learn_scale(held_out, errors, splits)
            if scale[0].boosters:
                used = np.concatenate([test for _, test in splits])
        model, row_scales = scale
        values = errors / row_scales
    shifting, environments, groups = (
        None if each is None else each.take(used)
        for each in (held_out.shifting, held_out.environments, held_out.groups)
    )
    scores = Scores(
        values[used],
        (held_out.weights / exposure)[used],
        two_sided=model is not None,
        shift=held_out.shift,
        groups=shifting,
        environments=environments if held_out.shift is None else None,
        units=held_out.draws[used],
    )
    by_class = by_group = None
    if model is None:
        by_class = np.array([_own_thresholds(scores, y == k) for k in range(predictions.shape[1])])
    if groups is not None and len(groups) <= _MOST_GROUPS:
        names = enumerate(label_texts(groups.labels))
        by_group = {name: _own_thresholds(scores, groups.codes == code) for code, name in names}
    floor = 0.0 if held_out.never_negative else -np.inf
    count = len(used if held_out.index is None else np.unique(held_out.index[used]))
    guarantee = _guarantee(scores, count, held_out.environment)
    return Conformal(find_thresholds(scores), model, floor, count, guarantee, by_class, by_group)


def _learn_scale(
    held_out: HeldOutRows, errors: Floats, splits: list[tuple[Indices, Indices]]
) -> tuple[Scale, Floats]:
    """The scale and its held-out values: by distance in time, then by features, then by entity."""
    encoding, periods, distances = held_out.encoding, held_out.environments, held_out.distances
    timeline = None if encoding is None else encoding.timeline
    factors, growth, origin = np.ones(len(errors)), 0.0, 0.0
    if timeline is not None and periods is not None and distances is not None:
        cells = periods.cross(encode(np.ceil(distances / timeline.period)))
        risks = cells.means(np.abs(errors)) ** 2
        growth = growth_rate(risks, cells.means(distances), timeline.delay + timeline.horizon)
        factors, origin = widening(growth, distances), timeline.last
    scale, scales = fit_scale(
        encoding, held_out.trees, held_out.predictions, errors / factors, splits
    )
    scales = scales * factors
    if held_out.series and scale.boosters:
        term, by_entity = entity_factors(
            held_out.trees, held_out.series, np.abs(errors) / scales, splits
        )
        scale, scales = replace(scale, entities=term), scales * by_entity
    if growth:
        scale = replace(scale, encoding=encoding, growth=growth, origin=origin)
    return scale, scales


def _conformity_scores(probabilities: Floats) -> Floats:
    """The negative logarithm of each class's probability."""
    return np.asarray(-np.log(np.maximum(probabilities, SMALLEST_PROBABILITY)))


def _own_thresholds(scores: Scores, members: np.ndarray) -> Floats:
    """The thresholds of one class or group, whose rows are the ``members``."""
    rows = np.flatnonzero(members)
    own = scores.take(rows) if len(rows) else replace(scores, values=np.empty(0))
    return find_thresholds(own)


def _scale_splits(held_out: HeldOutRows) -> list[tuple[Indices, Indices]]:
    """Split the rows into those that learn the scale and those that set the thresholds.

    Environments are split into two halves, which take turns at both.
    """
    rows = np.arange(len(held_out.target))
    if held_out.environments is not None and len(held_out.environments) > 1:
        odd = encode(held_out.environments.codes).codes % 2 == 1
        return [(rows[odd], rows[~odd]), (rows[~odd], rows[odd])]
    draws = held_out.draws
    learns = np.random.default_rng(0).permutation(draws.max() + 1)[draws] % 3 == 0
    if len(np.unique(draws[learns])) < FEWEST_ROWS:
        return []
    return [(rows[learns], rows[~learns])]


def _level(coverage: float) -> int:
    """The first of `LEVELS` that is high enough."""
    name = option("coverage").removesuffix("=")
    coverage = check_number(coverage, name, low=LEVELS[0], high=LEVELS[-1])
    return int(np.searchsorted(LEVELS, coverage - 1e-9))


def _guarantee(scores: Scores, n_rows: int, environment: str) -> str:
    rows = counted(n_rows, "held-out row")
    if scores.environments is not None:
        return (
            f"Coverage is meant for a new {environment}, and was set on {rows} of "
            f"{counted(len(scores.environments), environment)}. That is an estimate, which holds "
            f"on average if new {environment}s differ no more than past ones did."
        )
    if scores.shift is None or scores.shift.is_plain:
        return f"Coverage holds on average over new rows that are like the {rows}."
    if scores.groups is None:
        return (
            f"Coverage holds on average for any distribution within {scores.shift} of that of the "
            f"{rows}."
        )
    return (
        f"Coverage holds for any mix of the groups within {scores.shift}, up to the noise of the "
        f"{rows}, while each group stays as it was."
    )
