"""A linear model's coefficients by the names of their columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from ..._data.labels import label_texts
from ..._errors import InputError
from ..._typing import Floats


def coefficients(model: Any) -> pl.DataFrame:
    """Tabulate a fitted linear model's coefficients under the names of the original columns.

    Parameters
    ----------
    model : linear estimator, or a pipeline that ends in one
        It may have been read from a model file.

    Returns
    -------
    polars.DataFrame
        One row per feature, and a first row for the intercept. ``column`` is the original column
        and ``feature`` the one that the model sees, such as one category of it. ``coefficient`` is
        the change of the score per unit of the feature. After a `TableEncoder`, which standardises
        numbers, ``per_unit`` is the change per unit of the original column. With more than two
        classes, the rows repeat for each ``class``.

    Examples
    --------
    >>> import polars as pl
    >>> import shiftproof as sp
    >>> X = pl.DataFrame({"rooms": [1, 2, 3, 4], "floor": [1, 0, 0, 1]})
    >>> model = sp.RobustRegressor("kl:0", alpha=0.5, l1_ratio=1).fit(X, [2, 4, 6, 8])
    >>> sp.coefficients(model).select("feature", pl.col("coefficient").round(2)).rows()
    [('(intercept)', 0.5), ('rooms', 1.8), ('floor', 0.0)]
    """
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    linear = steps[-1]
    if not hasattr(linear, "coef_"):
        raise InputError(
            f"{type(linear).__name__} has no coef_. Pass a fitted linear model, or a pipeline "
            "that ends in one."
        )
    coef = np.atleast_2d(linear.coef_)
    names = model[:-1].get_feature_names_out().tolist() if steps[1:] else _names(linear)
    encoder = steps[0] if len(steps) == 2 and hasattr(steps[0], "codings_") else None
    columns = names if encoder is None else list(encoder.feature_columns_)
    values = np.column_stack([np.broadcast_to(linear.intercept_, len(coef)), coef])
    table: dict[str, Any] = {}
    if len(coef) > 1:
        table["class"] = np.repeat(label_texts(linear.classes_), values.shape[1])
    table["column"] = [None, *columns] * len(coef)
    table["feature"] = ["(intercept)", *names] * len(coef)
    table["coefficient"] = values.ravel()
    if encoder is not None:
        table["per_unit"] = _per_unit(encoder, names, values).ravel()
    return pl.DataFrame(table)


def check_signs(signs: Any, model: Any) -> Floats | None:
    """One of −1, 0 and 1 for each of the model's features, or None if all are free."""
    if signs is None:
        return None
    names = _names(model)
    if isinstance(signs, Mapping):
        if unknown := signs.keys() - {*names, *range(len(names))}:
            raise InputError(
                f"signs names {unknown.pop()!r}, but the features are {names!r:.200}. Use these "
                "names or their positions."
            )
        signs = [signs.get(name, signs.get(position, 0)) for position, name in enumerate(names)]
    if np.shape(signs) not in ((), (len(names),)) or not np.isin(signs, (-1, 0, 1)).all():
        raise InputError(
            f"signs={signs!r:.80} is not valid. Pass 1 (not negative), -1 (not positive) or 0 "
            f"(free): once for all, for each of the {len(names)} features, or in a dict by name."
        )
    return np.broadcast_to(signs, len(names)).astype(np.float64) if np.any(signs) else None


def _names(model: Any) -> list[str]:
    default = [f"x{position}" for position in range(model.n_features_in_)]
    return list(getattr(model, "feature_names_in_", default))


def _per_unit(encoder: Any, names: list[str], values: Floats) -> Floats:
    """The intercepts and coefficients, with the encoder's centring and scaling undone."""
    numbers = {each.column: each for each in encoder.codings_ if getattr(each, "scale", 0)}
    # A standardised number is the one feature that has its column's own name.
    centres = np.array([numbers[name].mean if name in numbers else 0.0 for name in names])
    scales = np.array([numbers[name].scale if name in numbers else 1.0 for name in names])
    divisors = {
        name: scale
        for each in encoder.codings_
        if each.kind == "sparse"
        for name, scale in zip(each.linear_names(), each.scales, strict=True)
    }
    scales *= [divisors.get(name, 1.0) for name in names]
    coef = values[:, 1:] / scales
    return np.column_stack([values[:, 0] - coef @ centres, coef])
