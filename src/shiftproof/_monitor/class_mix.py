"""The class mix of unlabelled data, by the EM of Saerens, Latinne and Decaestecker.

EM assumes that only the mix changed, and gives a confident wrong answer otherwise. So the fitted
mix must also reproduce the new data: the distribution of the scores, and of any features given.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import chdtrc, ndtri
from sklearn.linear_model import LogisticRegression

from .._audit.jsonable import jsonable
from .._audit.outcomes import check_probabilities
from .._data.alignment import check_indexes, column_classes, in_column_order
from .._data.groups import encode
from .._data.labels import align_classes, as_column
from .._errors import InputError
from .._typing import Floats, Indices

# A misfit must be significant at this level, and misplace this share of the rows beyond noise.
_LEVEL = 0.01
_TOLERATED_MISFIT = 0.03
_LARGEST_MARGIN = 0.25


@dataclass(frozen=True)
class ClassMix:
    """Shares by class. ``estimated`` and its 95% ``margins`` are ``None`` if they were refused.

    ``observed`` has the shares of the labelled rows, and ``reason`` says why the estimate was
    made or refused.
    """

    observed: dict[Any, float]
    estimated: dict[Any, float] | None
    margins: dict[Any, float] | None
    reason: str

    @property
    def explained(self) -> bool:
        """Whether a change of class mix alone accounts for the new data."""
        return self.estimated is not None

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON types."""
        return dict(jsonable({"explained": self.explained} | asdict(self)))


def estimate_class_mix(
    y_true: Any,
    probabilities: Any,
    new_probabilities: Any,
    *,
    labels: Any = None,
    X: Any = None,
    new_X: Any = None,
) -> ClassMix:
    """Estimate the class mix behind ``new_probabilities``, or say why that cannot be done.

    ``probabilities`` are the same model's, on held-out rows with the labels ``y_true``, on which
    they are calibrated first. With ``y_true=None`` they must be calibrated already. The features
    ``X`` and ``new_X`` make the check sharper.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,), or None
    probabilities : array-like of shape (n_rows, n_classes)
    new_probabilities : array-like of shape (n_new_rows, n_classes)
    labels : array-like, optional
        The classes, in the order of the probabilities' columns. By default, the sorted labels.
    X, new_X : DataFrame or dense array, optional

    Returns
    -------
    ClassMix
    """
    check_indexes(y_true=y_true, probabilities=probabilities, X=X)
    check_indexes(new_probabilities=new_probabilities, new_X=new_X)
    new_probabilities = in_column_order(new_probabilities, probabilities, "new_probabilities")
    if y_true is not None:
        present = encode(as_column(y_true, "y_true"), "y_true").labels.tolist()
        labels = column_classes(probabilities, present, labels)
    old = check_probabilities(probabilities, "probabilities")
    new = check_probabilities(new_probabilities, "new_probabilities")
    names = list(range(old.shape[1])) if labels is None else as_column(labels, "labels").tolist()
    members = old
    if y_true is not None:
        truth = encode(as_column(y_true, "y_true", size=len(old)), "y_true")
        classes, true, _, listed = align_classes(truth, None, labels)
        names = classes[listed].tolist()
        members = 1.0 * (true[:, None] == listed)
    if not old.shape[1] == new.shape[1] == len(names):
        raise InputError(
            f"The probabilities have {old.shape[1]} and {new.shape[1]} columns, but the classes "
            f"are {names[:10]}. Use one model for both, and pass labels=model.classes_."
        )
    prior = members.sum(axis=0) / members.sum()
    observed = dict(zip(names, prior.tolist(), strict=True))
    if prior.min() == 0 or members.sum() < len(old) * 0.98:
        reason = "The labelled rows and the model do not have the same classes."
        return ClassMix(observed, None, None, reason)
    if y_true is not None:
        old, new = _calibrated(members.argmax(axis=1), old, new)

    mix = _expectation_maximisation(new / prior, prior)
    signals = list(_signals(names, old, new, X, new_X))
    misfits = [(*_misfit(before, after, members, mix), name) for name, before, after in signals]
    beyond_noise = [
        (size, name) for size, pvalue, name in misfits if pvalue < _LEVEL / len(misfits)
    ]
    size, name = max(beyond_noise, default=(0.0, ""))
    if size > _TOLERATED_MISFIT:
        reason = (
            f"A change of class mix does not explain the new data: even the best-fitting mix "
            f"misplaces {size:.0%} of the rows by {name}. The classes themselves have changed, so "
            "no mix is estimated. Label a sample of the new rows instead."
        )
        return ClassMix(observed, None, None, reason)
    margins = _margins(old / prior, members, mix, len(new))
    if not margins.max() <= _LARGEST_MARGIN:
        reason = (
            "The model tells the classes apart too weakly, on this many rows, to estimate their "
            "mix to within 25 points. Use more rows, or label a sample of the new ones."
        )
        return ClassMix(observed, None, None, reason)
    reason = "A change of class mix alone is consistent with the new data."
    estimated, spread = (dict(zip(names, x.tolist(), strict=True)) for x in (mix, margins))
    return ClassMix(observed, estimated, spread, reason)


def _calibrated(true: Indices, old: Floats, new: Floats) -> tuple[Floats, Floats]:
    """Refit the log probabilities to the labels, which also undoes a robust model's tilt."""
    before, after = (np.log(np.clip(table, 1e-6, None)) for table in (old, new))
    before, after = (logs - logs.mean(axis=1, keepdims=True) for logs in (before, after))
    centre = before.mean(axis=0)
    scale = max(float(before.std(axis=0).mean()), 1e-12)
    solver = "newton-cholesky" if old.shape[1] <= 10 else "lbfgs"
    model = LogisticRegression(C=10.0, solver=solver, tol=1e-6, max_iter=2000)
    old_features = (before - centre) / scale
    new_features = (after - centre) / scale
    model.fit(old_features, true)
    return model.predict_proba(old_features), model.predict_proba(new_features)


def _expectation_maximisation(likelihoods: Floats, mix: Floats) -> Floats:
    """Maximise Σ log(likelihoods · mix) over the simplex."""
    for _ in range(10_000):
        gradient = (1 / np.maximum(likelihoods @ mix, 1e-300)) @ likelihoods / len(likelihoods)
        mix = mix * gradient
        # By concavity, no mix is better by more than this in mean log likelihood.
        if gradient.max() - 1 < 1e-7:
            break
    return np.asarray(mix / mix.sum())


def _margins(likelihoods: Floats, members: Floats, mix: Floats, n_new: int) -> Floats:
    """95% margins by the delta method, from the noise of the new and of the labelled rows."""
    mass = members.sum(axis=0)
    ratios = likelihoods / np.maximum(likelihoods @ mix, 1e-12)[:, None]
    weights = members @ (mix / mass)
    scores = ratios[:, :-1] - ratios[:, -1:]
    information = (scores.T * weights) @ scores
    if np.linalg.eigvalsh(information).min() < 1e-9:
        return np.full(len(mix), np.inf)
    influence = np.linalg.solve(information, scores.T).T
    influence = np.column_stack([influence, -influence.sum(axis=1)])
    within_classes = influence - members @ (members.T @ influence / mass[:, None])
    variance = weights @ influence**2 / n_new + weights**2 @ within_classes**2
    return np.asarray(ndtri(0.975) * np.sqrt(variance))


def _misfit(before: Indices, after: Indices, members: Floats, mix: Floats) -> tuple[float, float]:
    """How far the new rows' bins are from the mixture's: a share beyond noise, and a p-value."""
    size = max(before.max(), after.max()) + 1
    weights = members @ (mix / members.sum(axis=0))
    expected = np.bincount(before, weights, size)
    seen = np.bincount(after, None, size) / len(after)
    # Under the hypothesis both samples estimate the same shares, so they are pooled for the noise.
    n_old = 1 / (weights @ weights)
    n_new = len(after)
    variance = (n_old * expected + n_new * seen) / (n_old * n_new)
    used = variance > 0
    statistic = ((seen - expected)[used] ** 2 / variance[used]).sum()
    distance = (np.abs(seen - expected).sum() - np.sqrt(2 * variance / np.pi).sum()) / 2
    return float(distance), float(chdtrc(max(used.sum() - 1, 1), statistic))


def _signals(
    names: list[Any], old: Floats, new: Floats, X: Any, new_X: Any
) -> Iterator[tuple[str, Indices, Indices]]:
    """Each quantity to check, with the bin of every old and new row."""
    first = 1 if len(names) == 2 else 0  # of two classes, one score gives the other
    for code in range(first, len(names)):
        name = f"the model's score for {names[code]!r}" if len(names) > 2 else "the model's score"
        yield name, *_bins(pl.Series(old[:, code]), pl.Series(new[:, code]))
    if X is None and new_X is None:
        return
    before = _columns(X, len(old), "X")
    after = _columns(new_X, len(new), "new_X")
    for name in (name for name in before if name in after):
        yield f"column {name!r}", *_bins(before[name], after[name])


def _columns(X: Any, n_rows: int, name: str) -> dict[Any, pl.Series]:
    if len(np.shape(X)) != 2 or np.shape(X)[0] != n_rows or hasattr(X, "tocsr"):
        raise InputError(f"{name} must be a dense array or a frame, with {n_rows} rows.")
    if isinstance(X, pl.DataFrame):
        return X.to_dict()
    columns = X.items() if hasattr(X, "iloc") else enumerate(np.asarray(X).T)
    arrays = {key: np.asarray(column) for key, column in columns}
    return {key: pl.Series(a.astype(str) if a.dtype == object else a) for key, a in arrays.items()}


def _bins(before: pl.Series, after: pl.Series) -> tuple[Indices, Indices]:
    """Up to ten quantile bins or frequent values, and a bin for the rest."""
    count = int(np.clip(min(len(before), len(after)) // 20, 3, 10))
    if before.dtype.is_numeric() and after.dtype.is_numeric():
        values = np.concatenate([part.cast(pl.Float64).to_numpy() for part in (before, after)])
        # Both samples weigh alike in the edges, so that each is resolved where it lies.
        weights = np.repeat([1 / len(before), 1 / len(after)], [len(before), len(after)])
        finite = np.isfinite(values)
        codes = np.full(len(values), count)
        if finite.any():
            levels = np.arange(1, count) / count
            edges = np.quantile(
                values[finite], levels, weights=weights[finite], method="inverted_cdf"
            )
            codes[finite] = np.searchsorted(edges, values[finite])
    else:
        text = pl.concat([part.cast(pl.String).fill_null("") for part in (before, after)])
        groups = encode(text.to_numpy(), "X")
        rank = np.argsort(np.argsort(-groups.sums(), kind="stable"))
        codes = np.minimum(rank, count)[groups.codes]
    return codes[: len(before)], codes[len(before) :]
