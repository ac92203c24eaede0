"""The signs that a linear model's coefficients must have."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._errors import InputError
from ..._typing import Floats


def check_signs(signs: Any, model: Any) -> Floats | None:
    """One of −1, 0 and 1 for each of the model's features, or None if all are free."""
    if signs is None:
        return None
    names = feature_names(model)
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


def feature_names(model: Any) -> list[str]:
    """The names of the features that a model saw, or their positions as x0, x1 and so on."""
    default = [f"x{position}" for position in range(model.n_features_in_)]
    return list(getattr(model, "feature_names_in_", default))
