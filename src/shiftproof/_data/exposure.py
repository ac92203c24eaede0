"""Exposure: the years, visits or other units over which each row's target was collected.

A total y over the exposure e is the rate y/e with the weight e. So models learn rates, risks are
per unit of exposure, and the mix that shifts is the mix of exposure.
"""

from typing import Any

import numpy as np

from .._errors import InputError
from .._spelling import option
from .._typing import Floats
from .._validation import check_vector, check_weights
from .._wrappers import inherited
from .alignment import check_indexes
from .labels import as_column


def as_rates(
    y: Any, sample_weight: Any, exposure: Any, *, classification: bool = False
) -> tuple[Any, Any]:
    """The targets per unit of exposure, and their weights. Without an exposure nothing changes."""
    if exposure is None:
        return y, sample_weight
    if classification:
        raise InputError(
            f"{option('exposure')} is for regression, with a loss such as 'poisson'. "
            "For classes, weight the rows instead."
        )
    check_indexes(y=y, sample_weight=sample_weight, exposure=exposure)
    totals = check_vector(as_column(y, "y"), "With an exposure, the target")
    units = check_exposure(exposure, len(totals))
    if impossible := np.count_nonzero(totals[units == 0]):
        raise InputError(
            f"{option('exposure')} is zero in {impossible} rows whose target is not. Correct or "
            "drop those rows."
        )
    weights = check_weights(sample_weight, len(totals))
    return per_unit(totals, units, "y"), units if weights is None else weights * units


def note_exposure(model: Any, exposure: Any) -> None:
    """Record whether the model predicts rates, so that totals are never held against them."""
    model.per_exposure_ = exposure is not None


def predicts_rates(model: Any) -> bool:
    """Whether the model is known to have been fitted with an exposure."""
    card = inherited(model, "card_")
    return card.per_exposure if card else bool(inherited(model, "per_exposure_"))


def require_exposure(model: Any, exposure: Any) -> None:
    """Refuse rows without an exposure if the model predicts rates."""
    if exposure is None and predicts_rates(model):
        raise InputError("The model was fitted with an exposure. Pass that of these rows too.")


def per_unit(totals: Any, exposure: Any, name: str) -> Floats:
    """Totals as rates. A row without exposure has no weight, so it gets the harmless rate 1."""
    values = check_vector(as_column(totals, name), name)
    units = check_exposure(exposure, len(values))
    return np.divide(values, units, out=np.ones(len(values)), where=units > 0)


def as_compared_rates(
    y_true: Any, y_pred: Any, sample_weight: Any, exposure: Any, *, classification: bool
) -> tuple[Any, Any, Any]:
    """`as_rates`, for true and predicted totals. The weights come last."""
    if exposure is None:
        return y_true, y_pred, sample_weight
    if y_pred is None:
        raise InputError(
            "exposure= needs predictions. With losses=, pass the exposure as sample_weight."
        )
    rates, weights = as_rates(y_true, sample_weight, exposure, classification=classification)
    return rates, per_unit(y_pred, exposure, "y_pred"), weights


def as_totals(rates: Floats, exposure: Any) -> Floats:
    """Multiply each row's predicted rate, or its bounds, by its exposure if there is one."""
    if exposure is None:
        return rates
    return (rates.T * check_exposure(exposure, len(rates))).T


def check_exposure(exposure: Any, n_rows: int) -> Floats:
    """Return one non-negative exposure per row. A single number stands for all rows."""
    name = option("exposure").removesuffix("=")
    if np.ndim(exposure) == 0:
        exposure = np.full(n_rows, exposure)
    units = check_vector(exposure, name, size=n_rows)
    if units.min() < 0:
        raise InputError(f"{name} holds {units.min():g}. Pass values that are not negative.")
    return units
