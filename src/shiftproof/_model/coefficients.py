"""A linear model's coefficients by the names of their columns."""

from typing import Any

import numpy as np
import polars as pl

from .._data.labels import label_texts
from .._errors import InputError
from .._estimators.linear.signs import feature_names
from .._typing import Floats
from .._wrappers import split_pipeline
from .estimator import ModelEstimator
from .members import AdditiveModel, ConstantModel, LinearTerm, TrendTerm
from .model import Model


def coefficients(model: Any) -> pl.DataFrame:
    """Tabulate a fitted linear model's coefficients under the names of the original columns.

    Parameters
    ----------
    model : linear estimator, or a pipeline that ends in one
        It may be that of ``fit --learner linear``, and may have been read from a model file.

    Returns
    -------
    polars.DataFrame
        One row per feature, and a first row for the intercept. ``column`` is the original column
        and ``feature`` the one that the model sees, such as one category of it. ``coefficient`` is
        the change of the score per unit of the feature. After a `TableEncoder`, which standardises
        numbers, ``per_unit`` is the change per unit of the original column. With more than two
        classes, the rows repeat for each ``class``. A trend is per day, or per unit of a time that
        is a number, and the intercept is its level where it ends.

    Examples
    --------
    >>> import polars as pl
    >>> import shiftproof as sp
    >>> X = pl.DataFrame({"rooms": [1, 2, 3, 4], "floor": [1, 0, 0, 1]})
    >>> model = sp.RobustRegressor("kl:0", alpha=0.5, l1_ratio=1).fit(X, [2, 4, 6, 8])
    >>> sp.coefficients(model).select("feature", pl.col("coefficient").round(2)).rows()
    [('(intercept)', 0.5), ('rooms', 1.8), ('floor', 0.0)]
    """
    more: list[str] = []
    names: list[str] | None = None
    preparation, linear = split_pipeline(model)
    if isinstance(linear, ModelEstimator):
        values = _of_blend(linear.model_)
        encoding = linear.model_.blend.encoding
        preparation = encoding.for_linear
        if preparation is None and (encoding.time_column or encoding.words):
            values = np.delete(values, 1, axis=1)  # no other column varied, so zeros stood in
            names = []
        if encoding.timeline is not None:
            more = [*encoding.timeline.waves(np.zeros(1)), "trend"]
    elif hasattr(linear, "coef_"):
        coef = np.atleast_2d(linear.coef_)
        values = np.column_stack([np.broadcast_to(linear.intercept_, len(coef)), coef])
    else:
        raise InputError(
            f"{type(linear).__name__} has no coef_. Pass a fitted linear model, or a pipeline "
            "that ends in one."
        )
    if preparation is not None:
        names = list(preparation.get_feature_names_out())
    elif names is None:
        names = feature_names(linear)
    earlier, encoder = split_pipeline(preparation)
    if earlier is not None or not hasattr(encoder, "codings_"):
        encoder = None
    columns = names if encoder is None else list(encoder.feature_columns_)
    more = [f"(time: {name})" for name in more][: values.shape[1] - 1 - len(names)]
    names, columns = [*names, *more], [*columns, *["(time)"] * len(more)]
    table: dict[str, Any] = {}
    if len(values) > 1:
        table["class"] = np.repeat(label_texts(linear.classes_), values.shape[1])
    table["column"] = [None, *columns] * len(values)
    table["feature"] = ["(intercept)", *names] * len(values)
    table["coefficient"] = values.ravel()
    if encoder is not None:
        table["per_unit"] = _per_unit(encoder, names, values).ravel()
    return pl.DataFrame(table)


def _of_blend(model: Model) -> Floats:
    """Each score's intercept and coefficients, if the model is one linear member."""
    match model.blend.members, model.corrections:
        case (AdditiveModel(terms=(LinearTerm() as term,)) as member,), ():
            values = np.column_stack([member.intercept, term.coef.T])
        case (AdditiveModel(terms=(LinearTerm() as term, TrendTerm() as trend)) as member,), ():
            values = np.column_stack([member.intercept, term.coef.T, trend.slope])
        case (ConstantModel(),), ():
            raise InputError("No linear model beat a constant, so this one has no coefficients.")
        case _:
            raise InputError(
                "This model is a blend, or has been updated, so it has no coefficients. Fit one "
                "with --learner linear, or with learners='linear'."
            )
    if (calibration := model.blend.calibration) is not None:
        values *= calibration.scale
        values[:, 0] += calibration.bias
    return values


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
