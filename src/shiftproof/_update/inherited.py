"""What an update takes over from the model that it corrects."""

from typing import Any

from sklearn.base import is_classifier

from .._losses import MEASURES, make_loss
from .._losses.base import Loss
from .._losses.classification import Logistic
from .._losses.foreign import inherited, regression_loss_of
from .._shifts.text import as_shift


def loss_of(model: Any) -> Loss:
    """The loss that the correction minimises, which keeps a median or a quantile what it is."""
    if is_classifier(model):
        return make_loss(Logistic(), n_classes=len(model.classes_))
    return regression_loss_of(model)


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
