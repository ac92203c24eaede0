"""The summaries behind the usual charts of a model. They hold sums over bins, and no rows."""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import norm

from .._data.auc import auc_by_group
from .._typing import Floats, Mask
from .outcomes import Outcomes

_MOST_CLASSES = 30  # that get a curve of their own
_MOST_ROWS = 200_000  # larger audits are summarised from a random sample
_MOST_RESIDUALS = 50_000
_SCORE_BINS = 400


@dataclass(frozen=True)
class ScoreTable:
    """The weight of positive and negative rows in narrow bins of a score, the highest first.

    A bin starts at its ``threshold``. ``expected`` is its weighted sum of scores.
    """

    thresholds: Floats
    positives: Floats
    negatives: Floats
    expected: Floats
    auc: float

    @classmethod
    def of(cls, scores: Floats, is_positive: Mask, weights: Floats) -> "ScoreTable":
        """Bin the scores so finely that a rare class is resolved too."""
        edges = np.union1d(_spaced(scores), _spaced(scores[is_positive]))
        bins = len(edges) - np.searchsorted(edges, scores, side="right")
        values = (weights * is_positive, weights * ~is_positive, weights * scores)
        positives, negatives, expected = (np.bincount(bins, x).astype(np.float64) for x in values)
        auc = auc_by_group(scores, is_positive, np.zeros_like(bins), weights, 1)[0]
        return cls(edges[::-1], positives, negatives, expected, float(auc))

    @property
    def base_rate(self) -> float:
        """The share of the rows that are positive."""
        return float(self.positives.sum() / self._totals.sum())

    @property
    def flagged(self) -> Floats:
        """The share of the rows at or above each threshold."""
        return _running_share(self._totals)

    @property
    def recall(self) -> Floats:
        """The share of the positive rows at or above each threshold."""
        return _running_share(self.positives)

    @property
    def false_positive_rate(self) -> Floats:
        """The share of the negative rows at or above each threshold."""
        return _running_share(self.negatives)

    @property
    def precision(self) -> Floats:
        """The share of the rows at or above each threshold that are positive."""
        return np.asarray(np.cumsum(self.positives) / np.cumsum(self._totals))

    @property
    def average_precision(self) -> float:
        """The area under the precision–recall curve, as scikit-learn takes it."""
        return float(self.precision @ self.positives / self.positives.sum())

    def lift(self, share: float) -> float:
        """How many times more often than by chance the top ``share`` of the rows is positive."""
        return float(np.interp(share, np.r_[0, self.flagged], np.r_[0, self.recall]) / share)

    def calibration(self) -> tuple[Floats, Floats, Floats]:
        """The mean score, the share of positives and the share of the rows in up to ten bins."""
        middles = self.flagged - self._totals / self._totals.sum() / 2
        bins = np.unique(np.floor(middles * 10), return_inverse=True)[1]
        totals = np.bincount(bins, self._totals)
        expected = np.bincount(bins, self.expected) / totals
        return expected, np.bincount(bins, self.positives) / totals, totals / totals.sum()

    @property
    def _totals(self) -> Floats:
        return self.positives + self.negatives


@dataclass(frozen=True)
class Residuals:
    """How a regression misses. A residual is the truth minus the prediction.

    ``bands`` has a row for each range of predictions: their mean, the mean truth, and the truth's
    10% and 90% quantiles. ``shares`` is a histogram between ``edges``, without the outer 1%.
    ``gain_error`` is the standard error of the gain in mean loss over the best constant.
    ``mean_error`` is that of ``mean``. The mean size of a residual is ``mean_size``, that of the
    largest tenth is ``worst_tenth``, and the best constant's is ``constant_size``.
    """

    bands: Floats
    edges: Floats
    shares: Floats
    mean: float
    median_size: float
    explained: float | None
    gain_error: float
    mean_error: float
    mean_size: float
    worst_tenth: float
    constant_size: float
    mean_target: float | None


@dataclass(frozen=True)
class Diagnostics:
    """The summaries that the kind of prediction allows. The others are empty or ``None``.

    ``scores`` has a table for each class against the rest, by its index. ``confidence`` sets the
    largest probability against whether it was right. ``confusion`` has a row for each true class,
    with the share of all rows that get each label.
    """

    scores: dict[int, ScoreTable] = field(default_factory=dict)
    confidence: ScoreTable | None = None
    confusion: Floats | None = None
    residuals: Residuals | None = None


def diagnose(
    outcomes: Outcomes, weights: Floats | None, positive: int | None, constant: float | None
) -> Diagnostics:
    """Summarise predictions. ``constant`` is a regression's best constant prediction."""
    n_classes = 0 if outcomes.classes is None else len(outcomes.classes)
    if outcomes.measure.is_given or (0 < n_classes <= 2 and outcomes.probabilities is None):
        return Diagnostics()
    weighted = None if weights is None else np.flatnonzero(weights)
    n_rows = outcomes.n_rows if weighted is None else len(weighted)
    most = _MOST_ROWS if n_classes else _MOST_RESIDUALS
    if n_rows <= most:
        rows = np.arange(n_rows)
    else:
        rows = np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))
    rows = rows if weighted is None else weighted[rows]
    sample = outcomes.take(rows)
    w = np.ones(len(rows)) if weights is None else weights[rows] / weights.max()
    if constant is not None:
        return Diagnostics(residuals=_residuals(sample, w, constant))
    assert sample.true is not None
    assert sample.predicted is not None
    confusion = None
    if 2 < n_classes <= _MOST_CLASSES:
        pairs = np.bincount(sample.true * n_classes + sample.predicted, w, n_classes**2)
        confusion = pairs.reshape(n_classes, n_classes) / w.sum()
    table = sample.probabilities
    if table is None:
        return Diagnostics(confusion=confusion)
    charted = [] if positive is None else [positive]
    if confusion is not None:
        charted = list(range(n_classes))
    scores = {
        code: ScoreTable.of(table[:, code], sample.true == code, w)
        for code in charted
        if 0 < np.count_nonzero(sample.true == code) < len(rows)
    }
    confidence = None
    if n_classes > 2:
        confidence = ScoreTable.of(table.max(axis=1), table.argmax(axis=1) == sample.true, w)
    return Diagnostics(scores, confidence, confusion)


def _residuals(sample: Outcomes, w: Floats, constant: float) -> Residuals:
    truth = sample.target
    fitted = sample.fitted
    assert truth is not None
    assert fitted is not None
    residuals = truth - fitted
    count = int(np.clip(len(truth) // 30, 1, 20))
    bins = np.searchsorted(np.quantile(fitted, np.arange(1, count) / count), fitted)
    bands = []
    for code in np.flatnonzero(np.bincount(bins)):
        inside = bins == code
        means = np.average([fitted[inside], truth[inside]], axis=1, weights=w[inside])
        bands.append([*means, *_quantiles(truth[inside], [0.1, 0.9], w[inside])])
    low, high = np.quantile(residuals, [0.005, 0.995])
    margin = max(1e-9 * abs(low), 1e-9 * abs(high)) or 1.0
    edges = np.linspace(low - margin, high + margin, 2 * count + 2)
    variance = np.average((truth - np.average(truth, weights=w)) ** 2, weights=w)
    gains = sample.measure.judge(np.full(len(truth), constant), truth) - sample.losses
    deviations = w * (gains - np.average(gains, weights=w))
    mean = float(np.average(residuals, weights=w))
    sizes = np.abs(residuals)
    median, ninth_decile = _quantiles(sizes, [0.5, 0.9], w)
    return Residuals(
        bands=np.array(bands),
        edges=edges,
        shares=np.histogram(residuals, edges, weights=w)[0] / w.sum(),
        mean=mean,
        median_size=float(median),
        explained=float(1 - np.average(residuals**2, weights=w) / variance) if variance else None,
        gain_error=float(norm(deviations) / w.sum()),
        mean_error=float(norm(w * (residuals - mean)) / w.sum()),
        mean_size=float(np.average(sizes, weights=w)),
        worst_tenth=float(
            ninth_decile + 10 * np.average((sizes - ninth_decile).clip(0), weights=w)
        ),
        constant_size=float(np.average(np.abs(truth - constant), weights=w)),
        mean_target=mean_if_positive(truth, w),
    )


def mean_if_positive(target: Floats, weights: Floats) -> float | None:
    """The mean of a target that is all but never negative, so that a percentage of it has sense."""
    mean = float(np.average(target, weights=weights))
    return mean if mean > 0.95 * np.average(np.abs(target), weights=weights) else None


def _quantiles(values: Floats, levels: list[float], weights: Floats) -> Floats:
    return np.asarray(np.quantile(values, levels, weights=weights, method="inverted_cdf"))


def _spaced(scores: Floats) -> Floats:
    """Scores at evenly spaced ranks, from the smallest, and at evenly spaced values."""
    ordered = np.sort(scores)
    by_rank = ordered[:: 1 + len(ordered) // _SCORE_BINS]
    places = np.searchsorted(ordered, np.arange(100) / 100)
    return np.concatenate([by_rank, ordered[places[places < len(ordered)]]])


def _running_share(weights: Floats) -> Floats:
    return np.asarray(np.cumsum(weights) / weights.sum())
