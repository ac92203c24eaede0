"""Whether leaving a group column out of the features would cost the model much."""

from dataclasses import replace

import numpy as np

from .._data.folds import make_folds
from .._data.groups import encode, encode_columns
from .._data.roles import Roles
from .._data.rows import Rows
from .._errors import InputError
from .._estimators.boosting.features import categorical_positions
from .._estimators.encoding import try_encoding, with_columns
from .._spelling import option
from .._tables.derived_groups import short_name
from .._tables.rules import parse_rule
from .._typing import Floats, Matrix

# Leaving a column out costs much if it would remove this share of the risk, beyond doubt.
_MUCH, _STANDARD_ERRORS = 0.2, 3.0
_MOST_ROWS, _FEWEST_ROWS = 10_000, 60
_MOST_CLASSES = 5
# A group restates the class if this share of the rows has its group's commonest class.
_PURE = 0.99


def refuse_costly_groups(rows: Rows, roles: Roles, *, classification: bool) -> None:
    """Ask whether a group is to be a feature, if a quick model does far better with it.

    The group may be protected, or unknown at the time of prediction, so only the user can say.
    """
    decided = {*roles.keep, *roles.drop, roles.time}
    groups = [name for name in roles.groups if name in rows.sample_group.columns]
    groups = [name for name in groups if not parse_rule(name) and short_name(name) not in decided]
    if not groups or len(rows) < _FEWEST_ROWS:
        return
    chosen = np.sort(np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS])
    rows = Rows(rows.X, rows.y, rows.sample_weight, rows.sample_group, sample_unit=rows.sample_unit)
    rows = rows.take(chosen)
    if classification:
        groups = [name for name in groups if not _restates_class(rows, name)]
    n_units = len(rows) if rows.units is None else len(np.unique(rows.units))
    if not groups or n_units < 3 or (encoding := try_encoding(rows.X)) is None:
        return
    matrix, categorical = encoding.trees(rows.X), categorical_positions(encoding.categories)
    without = _held_out_losses(rows, matrix, categorical, classification)
    for name in groups:
        codes = encode_columns(rows.sample_group[name], len(rows)).codes
        more = with_columns(matrix, [codes]), [*categorical, matrix.shape[1]]
        gains = without - _held_out_losses(rows, *more, classification)
        is_sure = gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
        if is_sure and gains.sum() > _MUCH * without.sum():
            column = short_name(name)
            raise InputError(
                f"A group is no feature, but {column!r} would remove about "
                f"{gains.sum() / without.sum():.0%} of the model's error. If it is known at the "
                f"time of prediction and may be used, add {option('keep', column)}. Otherwise add "
                f"{option('drop', column)}: it then stays a group."
            )


def _restates_class(rows: Rows, name: str) -> bool:
    groups, classes = encode_columns(rows.sample_group[name], len(rows)), encode(rows.y, "y")
    counts = np.zeros((len(groups), len(classes)))
    np.add.at(counts, (groups.codes, classes.codes), 1)
    misses = len(rows) - counts.max(axis=1).sum()
    # Against the misses of the commonest class, or a rare class would make every group look pure.
    return bool(misses <= (1 - _PURE) * (len(rows) - counts.sum(axis=0).max()))


def _held_out_losses(
    rows: Rows, matrix: Matrix, categorical: list[int], classification: bool
) -> Floats:
    """The weighted squared error of a few trees, for the target or its commonest classes."""
    import lightgbm as lgb

    if classification:
        classes = encode(rows.y, "y")
        commonest = np.argsort(-classes.sums(), kind="stable")[
            : min(len(classes) - 1, _MOST_CLASSES)
        ]
        targets = [1.0 * (classes.codes == code) for code in commonest]
    else:
        targets = [rows.y.astype(np.float64)]
    weights = rows.weights
    params = {"num_leaves": 15, "learning_rate": 0.2, "min_data_in_leaf": 10, "max_bin": 63}
    params |= {"min_data_per_group": 5, "cat_smooth": 2, "deterministic": True, "verbosity": -1}
    losses = np.zeros(len(rows))
    for train, test in make_folds(3, replace(rows, y=targets[0]), classification=False).splits:
        for y in targets:
            data = lgb.Dataset(
                matrix[train], y[train], weight=weights[train], categorical_feature=categorical
            )
            losses[test] += (lgb.train(params, data, 30).predict(matrix[test]) - y[test]) ** 2
    return np.asarray(weights * losses)
