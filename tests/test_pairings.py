"""Every pairing of shift, estimator and ``by`` does what the manual's table says."""

import inspect
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier

import shiftproof as sp

PAGE = (Path(__file__).parents[1] / "docs/research/pairings.md").read_text(encoding="utf-8")
ROWS = re.findall(
    r"^\| `(\w+)` \| (\w+) \| (\w+) \| (\w+) \| (\w+) \| (\w+) \|$", PAGE, re.MULTILINE
)
TEXTS = ["chi2:0.1", "hellinger:0.02", "reverse-kl:0.1", "tv:0.05", "cvar:0.8", "worst"]
PARTS = sp.MMD(0.01), sp.MMD(0.02, kernel=sp.Laplacian())
SHIFTS = [
    *map(sp.as_shift, [*TEXTS, "arks:0.1"]),
    sp.FDivergence(0.1, f=lambda t: (t - 1) ** 2),
    *(combine(*PARTS) for combine in (sp.Intersection, sp.ConvexHull, sp.MinkowskiSum)),
]
X = np.random.default_rng(0).normal(size=(40, 2))
TARGET = X[:, 0] + np.random.default_rng(1).normal(size=40) / 2
GROUP = np.arange(40) % 2
KINDS = ["reweighting", "kernel", "transport", "covariate", "wrapping"]
PLAINEST = ["kl:0.1", "mmd:0.01", "wasserstein:0.01", "marginal-cvar:0.8,columns=0"]
ONE_OF_EACH = list(map(sp.as_shift, [*PLAINEST, "trim:0.05+kl:0.1"]))
ALIKE = ["extremile:2", "conditional-cvar:0.9", "mot:0.01", "wasserstein:0.01+kl:0.1"]
# These work with a shift themselves. The others hand it on, so one of each kind will do.
OWN_USE = {
    "RobustClassifier": [*SHIFTS, *map(sp.as_shift, ALIKE)],
    "audit": [*SHIFTS, *map(sp.as_shift, ALIKE)],
} | dict.fromkeys(
    [
        "RobustRegressor",
        "RobustKernelRegressor",
        "RobustBoostingRegressor",
        "RobustThresholdClassifier",
        "RobustConformal",
    ],
    SHIFTS,
)
PAIRINGS = [
    pytest.param(name, shift, cells[KINDS.index(shift.kind)], id=f"{name}-{type(shift).__name__}")
    for name, *cells in ROWS
    for shift in ONE_OF_EACH + OWN_USE.get(name, [])
]


def judge(name, options):
    y, guess, group = TARGET > 0, X[:, 0] > 0, {"sample_group": GROUP}
    if name == "worst_case_scorer":
        with sklearn.config_context(enable_metadata_routing=True):
            return sp.worst_case_scorer(**options)(LogisticRegression().fit(X, y), X, y, **group)
    options |= group
    if name == "select_model":
        options |= {"classification": True, "learner": "linear", "alpha": 0.1, "cv": 2}
        return sp.select_model(X, y, **options).model.score(X, y)
    if name == "cross_val_audit":
        return sp.cross_val_audit(LogisticRegression(), X, y, cv=2, **options).worst_case_risk
    if name == "tradeoff":
        result = sp.tradeoff(sp.RobustClassifier(), X, y, radii=[0.1], cv=2, **options)
        return result.reports[result.best].worst_case_risk
    if name == "backtest":
        return sp.backtest(y, guess, np.arange(40) // 20, **options).reference.worst_case_risk
    if name == "monitor" and options["shift"].default_by is None:
        options["by"] = "auto"  # or the audit would refuse first
    report = sp.audit(y, guess, X=X, **options)
    if name == "monitor":
        return sp.monitor(report, y, guess, **group).reference.worst_case_risk
    return report.worst_case_risk


def use(name, shift, by):
    """A finite number from the named estimator or function."""
    y, options = TARGET if "Regressor" in name else TARGET > 0, {"shift": shift, "by": by}
    if not name.startswith("Robust"):
        return judge(name, options)
    if name.endswith("CV"):
        options |= {"alphas": [0.1], "cv": 2}
    elif "Auto" in name:
        options |= {"learners": "linear", "alpha": 0.1, "cv": 2}
    elif "Threshold" in name or "Conformal" in name:
        options |= {"estimator": LogisticRegression(), "cv": 2}
    elif "Meta" in name:
        inner = Ridge() if "Regressor" in name else LogisticRegression()
        options |= {"estimator": inner, "cv": 2, "n_rounds": 2}
    elif "Boosting" in name:
        options |= {"n_estimators": 3}
    return getattr(sp, name)(**options).fit(X, y, sample_group=GROUP).score(X, y)


def test_the_table_lists_everything_that_takes_a_shift_and_by():
    takers = {
        name
        for name in sp.__all__
        if (name.islower() or name.startswith("Robust"))
        and not name.endswith("_table")  # these hand both on to the others
        and {"shift", "by"} <= inspect.signature(getattr(sp, name)).parameters.keys()
    }
    assert {row[0] for row in ROWS} == takers | {"monitor"}


@pytest.mark.filterwarnings("ignore::shiftproof.ShiftproofWarning")
@pytest.mark.parametrize(("name", "shift", "allowed"), PAIRINGS)
def test_a_pairing_works_or_points_to_one_that_does(name, shift, allowed):
    for by in ["class", "group", "group_and_class", "sample"] + ["auto"] * ("scorer" not in name):
        has_classes = "Regressor" not in name
        works = allowed in ("any", by) or (by == "auto" and allowed != "none")
        if works and (has_classes or "class" not in by):
            assert np.isfinite(use(name, shift, by))
            continue
        with pytest.raises(sp.InputError) as refusal:
            use(name, shift, by)
        # Each remedy is a pairing that this test runs elsewhere.
        message = str(refusal.value)
        assert ("'sample'" in message) == (allowed != "none"), message
        assert allowed != "none" or "'kl:0.5'" in message


@pytest.mark.parametrize("shift", ["sinkhorn:0.01", "holistic:0,noise=0.01"])
def test_transport_over_three_classes_points_to_one_against_the_rest(shift):
    model, y = sp.RobustClassifier(shift), np.digitize(TARGET, [-0.5, 0.5])
    with pytest.raises(sp.InputError, match="OneVsRestClassifier"):
        model.fit(X, y)
    with warnings.catch_warnings(action="ignore", category=sp.CollapseWarning):
        assert OneVsRestClassifier(model).fit(X, y).score(X, y) > 0.5
