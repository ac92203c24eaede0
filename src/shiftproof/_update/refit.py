"""The richest update: the model fitted anew on old and new rows, with the new ones weighted up."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import clone

from .._audit.out_of_fold import fit_keyword
from .._data.folds import Splits
from .._data.rows import Rows
from .._errors import InputError
from .._estimators.encoding import Features
from .._model.drift import ScoreProblem
from .._model.estimator import as_model
from .._model.model import Model
from .._spelling import option
from .._tables.frames import as_frame
from .._tables.names import require_columns
from .._typing import Floats, Indices
from .._wrappers import inherited, layers

FEWEST_ROWS = 100
# The new rows carry at least this share of the weight, unless each would count for too many.
_NEW_SHARE = 0.4
_LARGEST_FACTOR = 30.0
_JUDGED_SHARE = 0.4


@dataclass(frozen=True)
class Refit:
    """A refitted model, and the ``scores`` of the ``held_out`` new rows by a fit without them."""

    model: Any
    held_out: Indices
    scores: Floats


def trial_split(model: Model, X: Any, shuffled: Splits) -> tuple[Indices, Indices]:
    """The new rows that train a trial refit, and those that judge it.

    A model that reads the time would predict shuffled rows from their neighbours, so it is judged
    on the latest ones.
    """
    encoding = model.blend.encoding
    if encoding.timeline is not None and encoding.time_column is not None:
        times = Features(X, encoding).times
        cut = np.quantile(times, 1 - _JUDGED_SHARE, method="higher")
        return np.flatnonzero(times < cut - encoding.timeline.delay), np.flatnonzero(times >= cut)
    held_out = np.sort(np.concatenate([test for _, test in shuffled[:2]]))
    return np.setdiff1d(shuffled[0][0], held_out), held_out


def try_refit(
    model: Any,
    old: Rows,
    new: Rows,
    problem: ScoreProblem,
    corrected: Floats,
    split: tuple[Indices, Indices],
) -> Refit | None:
    """Refit if, on the held-out new rows, that beats the ``corrected`` scores beyond noise."""
    others, held_out = split
    if not len(others):
        return None
    template = model.for_refit() if hasattr(model, "for_refit") else clone(model)
    if "group" in inherited(model, "by_", ""):
        # The old rows come without groups, and the same radius over rows would bias the refit.
        for layer in layers(template):
            if hasattr(layer, "by"):
                layer.set_params(shift="kl:0", by="auto")
    keyword = fit_keyword(template, "sample_weight")
    if keyword is None:
        raise InputError(
            f"{option('old')} weights recent rows up, but {type(model).__name__} takes no "
            "sample_weight. Leave it out."
        )

    def fit(recent: Rows) -> Any:
        old_weights, new_weights = _weights(old), _weights(recent)
        factor = _NEW_SHARE / (1 - _NEW_SHARE) * old_weights.sum() / new_weights.sum()
        both = np.r_[old_weights, np.clip(factor, 1.0, _LARGEST_FACTOR) * new_weights]
        X = _stacked(old.X, recent.X, getattr(model, "feature_names_in_", None))
        arguments: dict[str, Any] = {keyword: both / both.mean()}
        if column := as_model(model).blend.encoding.time_column:
            arguments["time"] = column
        return clone(template).fit(X, np.r_[old.y, recent.y], **arguments)

    trial_model = fit(new.take(others))
    scores = as_model(trial_model).scores(new.take(held_out).X)
    judged = problem.take(held_out)
    if scores.shape != judged.scores.shape:
        return None  # the rows lack a class of the model's
    correction_costs = judged.costs(corrected[:, held_out] - judged.scores)
    refit_costs = judged.costs(scores - judged.scores)
    gains = correction_costs - refit_costs
    if gains.mean() <= gains.std() / np.sqrt(len(gains)):
        return None
    return Refit(fit(new), held_out, scores)


def _weights(rows: Rows) -> Floats:
    return np.ones(len(rows)) if rows.sample_weight is None else rows.sample_weight


def _stacked(old: Any, new: Any, names: Any) -> Any:
    """The rows of both, in the columns that the model takes and the form of the new ones."""
    if sparse.issparse(new):
        return sparse.vstack([old, new], format="csr")
    if not hasattr(new, "columns"):
        return np.concatenate([np.asarray(old), np.asarray(new)])
    frames = [as_frame(old), as_frame(new)]
    names = frames[1].columns if names is None else list(names)
    frames = [frame[require_columns(frame.columns, names)] for frame in frames]
    for frame in frames:
        frame.columns = names
    both = pl.concat(frames, how="vertical_relaxed")
    if isinstance(new, pl.DataFrame):
        return both
    categories = [name for name in names if name in new and new[name].dtype.name == "category"]
    return type(new)(both.to_dict(as_series=False)).astype(dict.fromkeys(categories, "category"))
