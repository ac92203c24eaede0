"""Losses, and the one place where their names are read, other libraries' names included."""

from collections.abc import Mapping
from typing import Any, TypeVar

from .._errors import InputError
from .._validation import check_choice, check_number
from .._wrappers import layers
from .base import Loss
from .classification import Hinge, Logistic
from .deviance import Gamma, Poisson, Tweedie
from .measure import Brier, CostMatrix, Given, Measure, ZeroOne
from .regression import Absolute, Huber, Quantile, Squared

T = TypeVar("T")

CLASSIFICATION_LOSSES = ("log_loss", "hinge")
_RESIDUAL_LOSSES = ("squared_error", "absolute_error", "huber", "quantile")
REGRESSION_LOSSES = (*_RESIDUAL_LOSSES, "poisson", "gamma", "tweedie")

# The first measure of each task is its default.
_JUDGES = (ZeroOne(), Logistic(), Brier(), Squared(), Absolute(), Poisson(), Gamma(), Tweedie())
MEASURES = {each.name: each for each in _JUDGES}
# As LightGBM and XGBoost call them.
_OBJECTIVES = {
    "absolute_error": ("l1", "mae", "regression_l1", "mean_absolute_error", "reg:absoluteerror"),
    "quantile": ("quantile", "reg:quantileerror"),
    "poisson": ("poisson", "count:poisson"),
    "gamma": ("gamma", "reg:gamma"),
    "tweedie": ("tweedie", "reg:tweedie"),
}
# scikit-learn's regressors that hand on the predictions of others, and where they keep those.
_COMBINERS = {
    "TransformedTargetRegressor": "regressor_",
    "StackingRegressor": "final_estimator_",
    "VotingRegressor": "estimators_",
}
_LIGHTGBM_QUANTILE = 0.9


def make_loss(
    loss: Measure | str,
    *,
    n_classes: int | None = None,
    epsilon: float = 1.35,
    quantile: float = 0.5,
    power: float = 1.5,
) -> Loss:
    """A training loss, given itself or its name: for regression unless ``n_classes`` is given."""
    loss = _with_power(loss)
    if isinstance(loss, Tweedie) and power not in (Tweedie.power, loss.power):
        raise InputError(f"loss='{loss}' has its own power, so power={power!r} cannot apply.")
    if not isinstance(loss, Loss):
        names = REGRESSION_LOSSES if n_classes is None else CLASSIFICATION_LOSSES
        loss = _named_loss(check_choice(loss, "loss", names), epsilon, quantile, power)
    _check_task(loss, "loss", classification=n_classes is not None)
    return loss if n_classes is None else loss.with_classes(n_classes)


def as_measure(
    loss: Measure | str, *, classification: bool | None = None, name: str = "loss"
) -> Measure:
    """A loss for judging, given itself or its name. If the task is known, "auto" is its default."""
    loss = _with_power(loss)
    if isinstance(loss, Measure):
        if loss.reads == "scores":
            raise InputError(f"{name}='{loss}' is for training only. Judge by 'zero_one'.")
        if classification is not None:
            _check_task(loss, name, classification=classification)
        return loss
    if classification is None:
        return MEASURES[check_choice(loss, name, MEASURES)]
    suited = {text: each for text, each in MEASURES.items() if each.for_classes == classification}
    choices = {"auto": next(iter(suited.values())), **suited}
    return choices[check_choice(loss, name, choices)]


def saved_measure(saved: Mapping[str, Any]) -> Measure:
    """The loss of a saved audit, from its ``loss`` and ``costs``."""
    if saved["loss"] == CostMatrix.name:
        return CostMatrix(tuple(map(tuple, saved["costs"])))
    if saved["loss"] == Given.name:
        return Given()
    return as_measure(saved["loss"], name="The reference's loss")


def measure_named(name: str) -> Measure:
    """A built-in loss by its name. Any other is described as the user's own."""
    return MEASURES.get(name, Given())


def own_regression_loss(model: Any) -> Loss:
    """The loss that a fitted regressor was trained with, if it is one of ours, or else squared."""
    loss = _with_power(getattr(model, "loss", None))
    if not (isinstance(loss, Loss) or loss in REGRESSION_LOSSES):
        return Squared()
    given = {name: getattr(model, name, None) for name in ("epsilon", "quantile", "power")}
    if loss == Quantile.name and given["quantile"] is None:
        given["quantile"] = getattr(model, "alpha", None)  # as GradientBoostingRegressor calls it
    return make_loss(loss, **{name: value for name, value in given.items() if value is not None})


def has_probabilities(loss: Loss | str) -> bool:
    """Whether a classifier that is trained with this loss gives probabilities."""
    return loss.reads == "probabilities" if isinstance(loss, Loss) else loss == Logistic.name


def has_log_link(loss: Measure | str) -> bool:
    """Whether a regression that is trained with this loss predicts positive values."""
    known = MEASURES.get(loss.partition(":")[0]) if isinstance(loss, str) else loss
    return isinstance(known, Loss) and known.link == "log"


def certified_loss(model: Any, name: str | None) -> tuple[str, Loss, int]:
    """The loss that `certify` bounds: its name, and itself as a power of a training loss."""
    classes = getattr(model, "classes_", None)
    known = _RESIDUAL_LOSSES if classes is None else (*CLASSIFICATION_LOSSES, "squared_hinge")
    own = getattr(model, "loss", known[0])
    if name is None and own not in known:
        raise InputError(
            f"{type(model).__name__} was trained with loss={own!r}, which has no certificate. "
            f"Give certify another loss= to judge it by: one of {', '.join(map(repr, known))}."
        )
    name = check_choice(own if name is None else name, "loss", known)
    power = 2 if name == "squared_hinge" else 1
    loss = make_loss(
        name.removeprefix("squared_") if power == 2 else name,
        n_classes=None if classes is None else len(classes),
        # Under its other losses, scikit-learn's epsilon is not Huber's.
        epsilon=getattr(model, "epsilon", 1.35) if own in known else 1.35,
        quantile=getattr(model, "quantile", 0.5),
    )
    return name, loss, power


def _named_loss(name: str, epsilon: float, quantile: float, power: float) -> Loss:
    if name == Huber.name:
        return Huber(check_number(epsilon, "epsilon", exclusive=True))
    if name == Quantile.name:
        return Quantile(check_number(quantile, "quantile", high=1.0, exclusive=True))
    if name == Tweedie.name:
        return _tweedie(power)
    fixed = (Logistic(), Hinge(), Squared(), Absolute(), Poisson(), Gamma())
    return {each.name: each for each in fixed}[name]


def _tweedie(power: float) -> Loss:
    """The deviance of a power from 1 to 2. Outside that range it is not convex in the score."""
    power = check_number(power, "power", low=1.0, high=2.0)
    return {1.0: Poisson(), 2.0: Gamma()}.get(power, Tweedie(power))


def _with_power(loss: T) -> T | Loss:
    """Read a text such as "tweedie:1.3", and leave anything else as it is."""
    if not (isinstance(loss, str) and loss.startswith(f"{Tweedie.name}:")):
        return loss
    try:
        return _tweedie(float(loss.partition(":")[2]))
    except ValueError:
        raise InputError(f"{loss!r} needs a power from 1 to 2, as in 'tweedie:1.5'.") from None


def _check_task(loss: Measure, name: str, *, classification: bool) -> None:
    if loss.for_classes != classification:
        task = "classification" if classification else "regression"
        raise InputError(f"{name}='{loss}' is not a loss for {task}. Pass one that is.")


def regression_loss_of(model: Any) -> Loss:
    """The loss that the innermost regressor was trained with, or else squared error."""
    nested = list(layers(model))
    inner = nested[-1] if nested else None
    kind = type(inner).__name__
    if kind == "FrozenEstimator":
        return regression_loss_of(getattr(inner, "estimator", None))
    if kind in _COMBINERS:
        # A quantile stays one under a change of scale, or as a mean of several. A link does not.
        parts = getattr(inner, _COMBINERS[kind], [])
        losses = [regression_loss_of(x) for x in (parts if isinstance(parts, list) else [parts])]
        is_kept = losses and losses[0].link == "identity" and losses.count(losses[0]) == len(losses)
        return losses[0] if is_kept else Squared()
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
