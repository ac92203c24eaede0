"""Per-row training losses of a linear model and their derivatives."""

from .._validation import check_choice, check_number
from .base import Loss
from .classification import CrammerSinger, Hinge, Logistic, Softmax
from .regression import Absolute, Huber, Quantile, Squared

CLASSIFICATION_LOSSES = ("log_loss", "hinge")
REGRESSION_LOSSES = ("squared_error", "absolute_error", "huber", "quantile")


def make_loss(
    name: str, *, n_classes: int | None = None, epsilon: float = 1.35, quantile: float = 0.5
) -> Loss:
    """The loss with scikit-learn's ``name``: for regression unless ``n_classes`` is given."""
    if n_classes is not None:
        if check_choice(name, "loss", CLASSIFICATION_LOSSES) == "hinge":
            return Hinge() if n_classes == 2 else CrammerSinger(n_classes)
        return Logistic() if n_classes == 2 else Softmax(n_classes)
    match check_choice(name, "loss", REGRESSION_LOSSES):
        case "huber":
            return Huber(check_number(epsilon, "epsilon", exclusive=True))
        case "quantile":
            return Quantile(check_number(quantile, "quantile", high=1.0, exclusive=True))
        case "absolute_error":
            return Absolute()
        case _:
            return Squared()
