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
from .labels import as_column


def as_rates(y: Any, sample_weight: Any, exposure: Any) -> tuple[Any, Any]:
    """The targets per unit of exposure, and their weights. Without an exposure nothing changes."""
    if exposure is None:
        return y, sample_weight
    totals = check_vector(as_column(y, "y"), "With an exposure, the target")
    units = check_exposure(exposure, len(totals))
    if impossible := np.count_nonzero(totals[units == 0]):
        raise InputError(
            f"{option('exposure')} is zero in {impossible} rows whose target is not. Correct or "
            "drop those rows."
        )
    weights = check_weights(sample_weight, len(totals))
    # A row without exposure has no weight, so any rate that the loss accepts will do.
    rates = np.divide(totals, units, out=np.ones(len(totals)), where=units > 0)
    return rates, units if weights is None else weights * units


def as_totals(rates: Floats, exposure: Any) -> Floats:
    """Predicted rates, or lines of their bounds, times each row's exposure if there is one."""
    if exposure is None:
        return rates
    return (rates.T * check_exposure(exposure, len(rates))).T


def refuse_exposure(exposure: Any, *, classification: bool) -> None:
    """Classes have no rate."""
    if classification and exposure is not None:
        raise InputError(f"{option('exposure')} is for regression. Weight the rows instead.")


def check_exposure(exposure: Any, n_rows: int) -> Floats:
    """Return one non-negative exposure per row. A single number stands for all rows."""
    name = option("exposure").removesuffix("=")
    units = check_vector(
        np.full(n_rows, exposure) if np.ndim(exposure) == 0 else exposure, name, size=n_rows
    )
    if units.min() < 0:
        raise InputError(f"{name} holds {units.min():g}. Pass values that are not negative.")
    return units
