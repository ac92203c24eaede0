"""Looking inside pipelines, searches and the other estimators that wrap a fitted one."""

from collections.abc import Iterator
from typing import Any

# Where a wrapper keeps the fitted estimator to which it hands the table.
_INNER = ("best_estimator_", "regressor_", "estimator_", "estimator")


def layers(model: Any, *, same_predictions: bool = False) -> Iterator[Any]:
    """The model, and in turn the one that predicts inside each wrapper.

    With ``same_predictions``, a wrapper that may change the predictions is the last.
    """
    while model is not None:
        yield model
        if hasattr(model, "steps"):
            model = model.steps[-1][1]
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        else:
            model = None if same_predictions else getattr(model, "estimator_", None)


def inherited(model: Any, name: str, default: Any = None, *, same_predictions: bool = False) -> Any:
    """The attribute of the outermost of the `layers` that has it."""
    nested = layers(model, same_predictions=same_predictions)
    return next((getattr(each, name) for each in nested if hasattr(each, name)), default)


def first_part(model: Any) -> Any:
    """The fitted estimator to which a wrapper hands its input, or None if the model reads it."""
    if hasattr(model, "steps"):
        return model.steps[0][1]
    if hasattr(model, "calibrated_classifiers_"):
        return model.calibrated_classifiers_[0].estimator
    parts = (vars(model).get(name) for name in _INNER if hasattr(model, "__dict__"))
    return next((part for part in parts if hasattr(part, "n_features_in_")), None)


def split_pipeline(model: Any) -> tuple[Any, Any]:
    """The pipeline of the steps before the last, or None if there are none; and the last step."""
    if not hasattr(model, "steps"):
        return None, model
    return model[:-1] if len(model) > 1 else None, model[-1]
