"""Choose and judge a linear model on partitions that stay on Dask's workers.

Data this large needs no folds. Each row falls at random into a training, a validation or a test
share, and the three are used once.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .._audit.audit import audit
from .._audit.cross_validation import resolve_loss
from .._audit.report import AuditReport
from .._data.groups import Groups, encode, group_rows
from .._distributed.arrays import as_arrays
from .._distributed.cluster import ClusterData
from .._errors import InputError
from .._estimators.linear.models import RobustClassifier, RobustRegressor
from .._estimators.linear.path import fit_path
from .._progress import track
from .._shifts.base import Reweighting
from .._shifts.text import resolve_shift
from .._solvers.data import Held
from .._typing import Floats
from .nested import Rows, Search
from .result import Candidate, Selection

_ALPHAS = (1e-2, 1e-4, 1e-6)
_TRAIN, _VALIDATION, _TEST, _ALL = (0.0, 0.7), (0.7, 0.85), (0.85, 1.0), (0.0, 1.0)
_Share = tuple[float, float]


class Shares:
    """The rows of each share. ``read`` gives a piece's rows, and a number that no other has."""

    def __init__(self, read: Callable[[Any], tuple[Rows, int]], seed: int) -> None:
        self.read, self.seed = read, seed

    def rows(self, share: _Share, piece: Any) -> Rows:
        rows, number = self.read(piece)
        draws = np.random.default_rng([self.seed, number]).random(len(rows.y))
        return rows.take(np.flatnonzero((share[0] <= draws) & (draws < share[1])))

    def summary(self, encoder: Any, share: _Share, piece: Any) -> Any:
        return encoder.summarise(self.rows(share, piece).X)

    def cell_sizes(self, by: str, piece: Any) -> Counter[Any]:
        if not len((rows := self.rows(_TRAIN, piece)).y):
            return Counter()
        cells = _cells(rows, by)
        return Counter(dict(zip(cells.labels.tolist(), cells.sums().tolist(), strict=True)))

    def arrays(
        self, encoder: Any, by: str, sizes: Counter[Any] | None, share: _Share, piece: Any
    ) -> dict[str, Any]:
        """The arguments of ``fit``. With ``sizes``, the weights give each cell an equal total."""
        if not len((rows := self.rows(share, piece)).y):
            return {}
        arrays = {"X": encoder.transform(rows.X), "y": rows.y}
        if rows.sample_group is not None:
            arrays["sample_group"] = rows.sample_group.to_numpy()
        if sizes is not None:
            arrays["sample_weight"] = _balanced(rows, by, sizes)
        return arrays


def select_and_audit_partitions(
    search: Search, shares: Shares, pieces: Held, *, has_groups: bool
) -> tuple[Selection, AuditReport]:
    """`select_and_audit` for robust, plain and reweighted linear models."""
    cluster, classification = ClusterData(), search.classification
    shift, by = resolve_shift(
        search.shift, search.by, classification=classification, has_groups=has_groups
    )
    if not isinstance(shift, Reweighting):
        raise InputError(f"shift='{shift}' needs all rows in memory. Use one such as 'kl:0.5'.")
    loss = resolve_loss("auto", classification=classification)
    summary = cluster.total(shares.summary, search.linear_encoder, _TRAIN, pieces)
    encoder = clone(search.linear_encoder).fit_summary(summary)
    family = RobustClassifier if classification else RobustRegressor
    trainings: dict[str, tuple[Any, Counter[Any] | None]] = {"plain": ("kl:0", None)}
    if by != "sample":
        trainings["reweighted"] = "kl:0", cluster.total(shares.cell_sizes, by, pieces)
    if not shift.is_plain:
        trainings["robust"] = shift, None

    def arrays(share: _Share, sizes: Counter[Any] | None = None, *, keep: bool = False) -> Any:
        call = shares.arrays, encoder, by, sizes, share, pieces
        nbytes = 8 * len(encoder.feature_columns_) * summary.rows / 4
        return as_arrays(cluster.keep(*call, nbytes=nbytes) if keep else cluster.plan(*call))

    def judge(model: Any, rows: dict[str, Any]) -> AuditReport:
        y, predicted, groups = rows["y"], model.predict(rows["X"]), rows.get("sample_group")
        return audit(y, predicted, sample_group=groups, shift=shift, by=by, loss=loss)

    alphas = _ALPHAS if search.alpha is None else (search.alpha,)
    validation, tried = arrays(_VALIDATION, keep=True), []
    for name, (against, sizes) in track(list(trainings.items()), "Comparing models"):
        models = fit_path(family(against, by=by), alphas=alphas, **arrays(_TRAIN, sizes))
        judged = [(judge(model, validation), model) for model in models]
        tried.append((name, *min(judged, key=lambda pair: pair[0].worst_case_risk)))
    tried.sort(key=lambda trial: trial[1].worst_case_risk)
    name, chosen, best = tried[0]
    report = judge(best, arrays(_TEST, keep=True))
    final = clone(best).fit(**arrays(_ALL, trainings[name][1]))
    selection = Selection(
        Pipeline([("encoder", encoder), ("model", final)]),
        tuple(_candidate(*trial) for trial in tried),
        shift,
        by,
        loss,
        None if by == "sample" else chosen.labels,
        chosen.rows,
        ("Trees and decision offsets were left out: they need all rows in one place.",),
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


def _candidate(training: str, report: AuditReport, model: Any) -> Candidate:
    risks = None if report.by == "sample" else report.groups["risk"].to_numpy()
    figures = report.ordinary_risk, report.worst_case_risk, risks
    return Candidate("linear", training, False, model.alpha, *figures)
