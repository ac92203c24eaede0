"""Which way each feature may move a score, given the ``signs`` of some columns of numbers.

A sign is 1 if the score may only rise with the column, and −1 if it may only fall. A gap is no
value, so its flag is free.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._estimators.encoding import Encoding
from .._features.codings import NumberCoding
from .._typing import Indices
from .origins import linear_origins, tree_origins

Signs = Mapping[str, int]


def linear_signs(encoding: Encoding, signs: Signs) -> Indices:
    """The sign of each feature of the linear matrix, or zero where it is free."""
    origins = linear_origins(encoding)
    found = np.zeros(len(origins), dtype=np.intp)
    for coding in encoding.codings:
        if isinstance(coding, NumberCoding) and coding.scale and coding.column in signs:
            found[origins.index(coding.column)] = signs[coding.column]  # the value comes first
    return found


def tree_signs(encoding: Encoding, signs: Signs) -> Indices:
    """The same for the trees' matrix."""
    return np.array([signs.get(name, 0) if name else 0 for name in tree_origins(encoding)])


def least_slope(signs: Signs) -> float:
    """The least slope of a correction. One below −1 would turn every column's direction round."""
    return -1.0 if signs else -np.inf


def tree_constraints(encoding: Encoding, signs: Signs, n_inputs: int = 0) -> dict[str, Any]:
    """LightGBM's parameters for the trees' matrix, followed by so many free inputs."""
    if not signs:
        return {}
    constraints = [*tree_signs(encoding, signs).tolist(), *[0] * n_inputs]
    # The other methods gain little, and are reported to break the constraint.
    return {"monotone_constraints": constraints, "monotone_constraints_method": "basic"}
