"""What an update takes over from the model that it corrects."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import is_classifier
from sklearn.linear_model import (
    GammaRegressor,
    PoissonRegressor,
    QuantileRegressor,
    TweedieRegressor,
)
from sklearn.pipeline import Pipeline

from .._losses import MEASURES, make_loss, own_regression_loss
from .._losses.base import Loss
from .._losses.classification import Logistic
from .._shifts.text import as_shift

# The objectives of LightGBM and XGBoost that do not predict a mean on the target's own scale.
_OBJECTIVES = {
    "absolute_error": ("l1", "mae", "regression_l1", "mean_absolute_error", "reg:absoluteerror"),
    "quantile": ("quantile", "reg:quantileerror"),
    "poisson": ("poisson", "count:poisson"),
    "gamma": ("gamma", "reg:gamma"),
    "tweedie": ("tweedie", "reg:tweedie"),
}
_LIGHTGBM_QUANTILE = 0.9


def layers(model: Any) -> Iterator[Any]:
    """The model, and in turn the one inside each pipeline, search or other wrapper."""
    while model is not None:
        yield model
        if isinstance(model, Pipeline):
            model = model[-1]
        else:
            model = getattr(model, "best_estimator_", getattr(model, "estimator_", None))


def inherited(model: Any, name: str, default: Any = None) -> Any:
    """The attribute of the outermost layer that has it."""
    return next((vars(each)[name] for each in layers(model) if name in vars(each)), default)


def loss_of(model: Any) -> Loss:
    """The loss that the correction minimises, which keeps a median or a quantile what it is."""
    if is_classifier(model):
        return make_loss(Logistic(), n_classes=len(model.classes_))
    *_, inner = layers(model)
    if isinstance(inner, QuantileRegressor):
        return make_loss("quantile", quantile=inner.quantile)
    if isinstance(inner, GammaRegressor):
        return make_loss("gamma")
    if isinstance(inner, PoissonRegressor):
        return make_loss("poisson")
    if isinstance(inner, TweedieRegressor) and inner.power >= 1 and inner.link != "identity":
        return (
            make_loss("tweedie", power=inner.power) if 1 < inner.power < 2 else make_loss("poisson")
        )
    objective = getattr(inner, "objective", None)
    name = next((name for name, known in _OBJECTIVES.items() if objective in known), None)
    if name is None:
        return own_regression_loss(inner)
    options = inner.get_params()
    level = options.get("quantile_alpha", options.get("alpha", _LIGHTGBM_QUANTILE))
    return make_loss(name, quantile=level)  # the other losses have no use for the level


def audit_options(model: Any, *, has_groups: bool) -> dict[str, Any]:
    """The options of `audit` under which the model's own figures were measured, if it has any."""
    figures = inherited(model, "figures_")
    if figures is None:
        return {}
    options = {"confidence": figures["confidence"]}
    if is_classifier(model):
        options["pos_label"] = inherited(model, "pos_label")
        if figures["loss"] in MEASURES:
            options["loss"] = MEASURES[figures["loss"]]
    shift = inherited(model, "shift_") or as_shift(figures["shift"])
    if shift.reweights and (has_groups or "group" not in figures["by"]):
        options |= {"shift": shift, "by": figures["by"]}
    return options
