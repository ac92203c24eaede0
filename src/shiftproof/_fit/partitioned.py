"""Choose and judge a linear model on partitions that stay on Dask's workers.

Data this large needs no folds. Each row falls at random into a training, a validation or a test
share, and the three are used once.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .._audit.audit import audit
from .._audit.report import AuditReport
from .._cluster.arrays import as_arrays
from .._cluster.cluster import ClusterData
from .._data.groups import Groups, encode, group_rows
from .._data.rows import Rows
from .._estimators.learner import Fold, Trial
from .._estimators.linear.learner import LinearLearner
from .._estimators.linear.models import RobustClassifier, RobustRegressor
from .._estimators.search import Risks, Scorer, Validation, search
from .._losses import as_measure
from .._losses.measure import Measure
from .._progress import track
from .._shifts.base import Reweighting
from .._shifts.text import resolve_shift
from .._solvers.data import Held
from .._typing import Floats
from .nested import AuditedSearch
from .selection import Candidate, Selection

_ALPHAS = (1e-2, 1e-4, 1e-6)
_TRAIN, _VALIDATION, _TEST, _ALL = (0.0, 0.7), (0.7, 0.85), (0.85, 1.0), (0.0, 1.0)
_Share = tuple[float, float]


class Shares:
    """The rows of each share. ``read`` gives a piece's rows, and a number that no other has."""

    def __init__(self, read: Callable[[Any], tuple[Rows, int]], seed: int) -> None:
        self.read = read
        self.seed = seed

    def rows(self, share: _Share, piece: Any) -> Rows:
        rows, number = self.read(piece)
        draws = np.random.default_rng([self.seed, number]).random(len(rows.y))
        return rows.take(np.flatnonzero((share[0] <= draws) & (draws < share[1])))

    def summary(self, encoder: Any, share: _Share, piece: Any) -> Any:
        return encoder.summarise(self.rows(share, piece).X)

    def cell_sizes(self, by: str, piece: Any) -> Counter[Any]:
        rows = self.rows(_TRAIN, piece)
        if not len(rows.y):
            return Counter()
        cells = _cells(rows, by)
        return Counter(dict(zip(cells.labels.tolist(), cells.sums().tolist(), strict=True)))

    def arrays(
        self, encoder: Any, by: str, sizes: Counter[Any] | None, share: _Share, piece: Any
    ) -> dict[str, Any]:
        """The arguments of ``fit``. With ``sizes``, the weights give each cell an equal total."""
        rows = self.rows(share, piece)
        if not len(rows.y):
            return {}
        arrays = {"X": encoder.transform(rows.X), "y": rows.y}
        if rows.sample_group is not None:
            arrays["sample_group"] = rows.sample_group.to_numpy()
        if sizes is not None:
            arrays["sample_weight"] = _balanced(rows, by, sizes)
        return arrays


@dataclass(frozen=True)
class _PartitionScorer(Scorer):
    """Audits the one fold's model where its held-out rows lie."""

    shift: Reweighting
    by: str
    loss: Measure

    def audit(self, model: Any, rows: Rows, **terms: Any) -> AuditReport:
        options: dict[str, Any] = {"shift": self.shift, "by": self.by, "loss": self.loss}
        return audit(
            rows.y, model.predict(rows.X), sample_group=rows.sample_group, **options, **terms
        )

    def risks(self, trial: Trial, folds: Sequence[Fold]) -> Risks:
        report = self.audit(trial.models[0], folds[0].test)
        by_group = None if self.by == "sample" else report.groups["risk"].to_numpy()
        return Risks(report.ordinary_risk, report.worst_case_risk, by_group)


def select_and_audit_partitions(
    options: AuditedSearch, shares: Shares, pieces: Held, *, has_groups: bool
) -> tuple[Selection, AuditReport]:
    """`select_and_audit` for robust, plain and reweighted linear models."""
    cluster = ClusterData()
    classification = options.classification
    shift, by = resolve_shift(
        options.shift, options.by, classification=classification, has_groups=has_groups
    )
    shift = shift.as_reweighting("A fit on a cluster", "This one needs all rows in memory.")
    loss = as_measure("auto", classification=classification)
    summary = cluster.total(shares.summary, options.linear_encoder, _TRAIN, pieces)
    encoder = clone(options.linear_encoder).fit_summary(summary)
    family = RobustClassifier if classification else RobustRegressor
    trainings: dict[str, tuple[Any, Counter[Any] | None]] = {"plain": ("kl:0", None)}
    if by != "sample":
        trainings["reweighted"] = "kl:0", cluster.total(shares.cell_sizes, by, pieces)
    if not shift.is_plain:
        trainings["robust"] = shift, None

    def arrays(share: _Share, sizes: Counter[Any] | None = None, *, keep: bool = False) -> Rows:
        call = shares.arrays, encoder, by, sizes, share, pieces
        nbytes = 8 * len(encoder.feature_columns_) * summary.rows / 4
        parts = cluster.keep(*call, nbytes=nbytes) if keep else cluster.plan(*call)
        return Rows(**as_arrays(parts))

    alphas = _ALPHAS if options.alpha is None else (options.alpha,)
    scorer = _PartitionScorer(shift, by, loss)
    held_out = arrays(_VALIDATION, keep=True)
    tried = []
    for name, (against, sizes) in track(list(trainings.items()), "Comparing models"):
        all_rows = arrays(_ALL, sizes)
        fold = Fold(arrays(_TRAIN, sizes), held_out)
        learner = LinearLearner(family(against, by=by), alphas)
        (result,) = search(learner, Validation(all_rows, [fold]), [scorer])
        candidate = Candidate("linear", name, False, result.trial.setting, *result.risks)
        tried.append((candidate, result))
    tried.sort(key=lambda pair: pair[0].worst_case_risk)
    best = tried[0][1]
    chosen = scorer.audit(best.trial.models[0], held_out)
    report = scorer.audit(
        best.trial.models[0],
        arrays(_TEST, keep=True),
        confidence=options.confidence,
        pos_label=options.pos_label,
    )
    selection = Selection(
        Pipeline([("encoder", encoder), ("model", best.refit())]),
        tuple(candidate for candidate, _ in tried),
        shift,
        by,
        str(loss),
        None if by == "sample" else chosen.labels,
        chosen.rows,
        ("Decision offsets were left out: they need all rows in one place.",),
    )
    return selection, replace(report, validation="a held-out 15% of the shuffled rows")


def _cells(rows: Rows, by: str) -> Groups:
    classes = encode(rows.y, "y") if "class" in by else None
    cells = group_rows(by, classes, rows.sample_group, len(rows.y))
    assert cells is not None  # single rows are never reweighted
    return cells


def _balanced(rows: Rows, by: str, sizes: Counter[Any]) -> Floats:
    cells = _cells(rows, by)
    return np.array([1 / max(sizes[label], 1) for label in cells.labels.tolist()])[cells.codes]
