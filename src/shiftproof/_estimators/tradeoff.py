"""Train one estimator at several radii, and judge all the models alike."""

import warnings
from collections.abc import Mapping
from typing import Any

from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from .._audit.cross_validation import CrossValidation
from .._audit.out_of_fold import fit_keyword
from .._audit.report import AuditReport
from .._audit.tradeoff import Tradeoff
from .._data.exposure import as_rates
from .._data.groups import Groups, encode, make_groups
from .._data.rows import Rows
from .._errors import CollapseWarning, ConcentrationWarning, InputError
from .._losses import as_measure
from .._losses.measure import Measure
from .._progress import track
from .._shifts.base import Shift
from .._shifts.text import as_shift, resolve_shift
from .._validation import check_vector
from .meta import hardened


def tradeoff(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    radii: Any = None,
    sample_group: Any = None,
    shift: Shift | str = "auto",
    by: str = "auto",
    loss: Measure | str = "auto",
    cv: Any = 5,
    groups: Any = None,
    time: Any = None,
    sample_unit: Any = None,
    params: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    exposure: Any = None,
    cost: Any = None,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Tradeoff:
    """Train at several radii, and judge all the models under one shift on the same folds.

    A plain fit and one that weighs all groups alike stand beside them. Parameters that are not
    listed are those of `cross_val_audit`.

    Parameters
    ----------
    estimator : estimator or pipeline
        Its ``shift`` gives the family, and its ``by`` the groups, of the training. One without a
        shift must take ``sample_weight``, and is trained as `RobustMetaClassifier` does.
    radii : array-like, optional
        The training radii; fractions for CVaR. By default, a range that suits the family.
    shift, by
        What the models are judged under. By default the estimator's own, unless its shift needs
        features or allows no change.

    Returns
    -------
    Tradeoff

    Examples
    --------
    >>> import shiftproof as sp
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(600, 5, weights=[0.9], random_state=0)
    >>> sp.tradeoff(sp.RobustClassifier(), X, y, radii=[0.1, 0.5]).table["model"].to_list()
    ['plain', 'reweighted', 'kl:0.1', 'kl:0.5']
    """
    classification = is_classifier(estimator)
    y, sample_weight = as_rates(y, sample_weight, exposure, classification=classification)
    if not _shift_parameters(estimator) and fit_keyword(estimator, "sample_weight"):
        judged_by = as_measure(loss, classification=classification)
        estimator = hardened(estimator, shift, by=by, loss=judged_by, random_state=random_state)
    task = {"classification": classification, "has_groups": sample_group is not None}
    settings = estimator.get_params()
    key = _shift_parameter(estimator)
    by_key = key.removesuffix("shift") + "by"
    family, own_by = resolve_shift(settings[key], settings.get(by_key, "auto"), **task)
    if family.reweights:
        shift = family if shift == "auto" and not family.is_plain else shift
        if by == "auto" and (shift == "auto" or as_shift(shift).default_by):
            by = own_by
    radii = family.default_radii() if radii is None else check_vector(radii, "radii").tolist()
    shifts = {str(each): each for each in map(family.with_radius, radii)}
    labels = {"sample_group": sample_group, "groups": groups, "time": time}
    rows = Rows.checked(X, y, sample_weight, sample_unit=sample_unit, **labels)
    trial = CrossValidation.of(
        estimator,
        rows,
        shift=shift,
        by=by,
        loss=loss,
        confidence=confidence,
        cv=cv,
        random_state=random_state,
    )
    estimator = _requesting_weights(estimator, key)

    def validate(training: Shift | str, balance: Groups | None) -> AuditReport:
        model = clone(estimator).set_params(**{key: training})
        with warnings.catch_warnings():
            # A sweep is meant to run into collapse, and its figures show where.
            warnings.simplefilter("ignore", CollapseWarning)
            warnings.simplefilter("ignore", ConcentrationWarning)
            return trial.audit(model, params=params, n_jobs=n_jobs, balance=balance, cost=cost)

    plans: dict[str, tuple[Shift | str, Groups | None]] = {"plain": ("kl:0", None)}
    if trial.by != "sample" and fit_keyword(estimator, "sample_weight"):
        classes = encode(trial.rows.y, "y") if classification else None
        cells = make_groups(trial.by, classes, sample_group, len(trial.rows.y))
        plans["reweighted"] = "kl:0", cells
    plans |= {name: (training, None) for name, training in shifts.items()}
    return Tradeoff({name: validate(*plans[name]) for name in track(plans, "Training")}, shifts)


def _requesting_weights(estimator: Any, key: str) -> Any:
    """The estimator, set to request ``sample_weight`` if metadata routing is on.

    A routed pipeline drops weights that no step asks for, which would make "reweighted" plain.
    """
    if not get_config()["enable_metadata_routing"] or fit_keyword(estimator, "sample_weight"):
        return estimator
    estimator = clone(estimator)
    for name, part in estimator.get_params().items():
        if hasattr(part, "set_fit_request") and has_fit_parameter(part, "sample_weight"):
            part.set_fit_request(sample_weight=key == f"{name}__shift")
    return estimator


def _shift_parameters(estimator: Any) -> list[str]:
    return [key for key in estimator.get_params() if key.split("__")[-1] == "shift"]


def _shift_parameter(estimator: Any) -> str:
    keys = _shift_parameters(estimator)
    if len(keys) != 1:
        raise InputError(
            f"{type(estimator).__name__} has {len(keys)} shift parameters, and tradeoff varies "
            "exactly one. Pass a robust estimator, a pipeline that ends in one, or a learner "
            "that takes sample_weight."
        )
    return keys[0]
