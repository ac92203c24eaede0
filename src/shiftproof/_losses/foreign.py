"""The loss of any fitted model, inside whatever wraps it."""

from typing import Any

from .._wrappers import layers
from . import make_loss, own_regression_loss
from .base import Loss

# As LightGBM and XGBoost call them.
_OBJECTIVES = {
    "absolute_error": ("l1", "mae", "regression_l1", "mean_absolute_error", "reg:absoluteerror"),
    "quantile": ("quantile", "reg:quantileerror"),
    "poisson": ("poisson", "count:poisson"),
    "gamma": ("gamma", "reg:gamma"),
    "tweedie": ("tweedie", "reg:tweedie"),
}
_LIGHTGBM_QUANTILE = 0.9


def regression_loss_of(model: Any) -> Loss:
    """The loss that the innermost regressor was trained with, or else squared error."""
    nested = list(layers(model))
    inner = nested[-1] if nested else None
    return _foreign_loss(inner) or own_regression_loss(inner)


def _foreign_loss(model: Any) -> Loss | None:
    """Our loss for the same quantity and link as the model's, if its kind is known."""
    kind = type(model).__name__
    if kind == "QuantileRegressor":
        return make_loss("quantile", quantile=model.quantile)
    if kind == "GammaRegressor":
        return make_loss("gamma")
    if kind == "PoissonRegressor":
        return make_loss("poisson")
    if kind == "TweedieRegressor" and model.power >= 1 and model.link != "identity":
        return make_loss("tweedie", power=min(model.power, 2))
    objective = getattr(model, "objective", None)
    name = next((name for name, known in _OBJECTIVES.items() if objective in known), None)
    if name == "tweedie":
        return make_loss(name, power=model.get_params().get("tweedie_variance_power") or 1.5)
    if name == "quantile":
        options = model.get_params()
        level = options.get("quantile_alpha", options.get("alpha", _LIGHTGBM_QUANTILE))
        return make_loss(name, quantile=level)
    return None if name is None else make_loss(name)
