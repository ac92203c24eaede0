"""Every pairing of shift, estimator and ``by`` does what the manual's table says."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import shiftproof as sp

PAGE = (Path(__file__).parents[1] / "docs/reference/pairings.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| `(\w+)` \| (\w+) \| (\w+) \| (\w+) \|$", PAGE, re.MULTILINE)
TEXTS = ["kl:0.1", "chi2:0.1", "hellinger:0.02", "reverse-kl:0.1", "tv:0.05", "cvar:0.8", "worst"]
PARTS = sp.MMD(0.01), sp.MMD(0.02, kernel=sp.Laplacian())
SHIFTS = [
    *map(sp.as_shift, [*TEXTS, "mmd:0.01", "wasserstein:0.01", "arks:0.1"]),
    sp.FDivergence(0.1, f=lambda t: (t - 1) ** 2),
    *(combine(*PARTS) for combine in (sp.Intersection, sp.ConvexHull, sp.MinkowskiSum)),
]
X = np.random.default_rng(0).normal(size=(40, 2))
TARGET = X[:, 0] + np.random.default_rng(1).normal(size=40) / 2
GROUP = np.arange(40) % 2


def use(name, shift, by):
    """A finite number from the named estimator or function."""
    y, options = TARGET if "Regressor" in name else TARGET > 0, {"shift": shift, "by": by}
    if name == "audit":
        return sp.audit(y, X[:, 0] > 0, sample_group=GROUP, X=X, **options).worst_case_risk
    if name.endswith("CV"):
        options |= {"alphas": [0.1], "cv": 2}
    elif "Threshold" in name:
        options |= {"estimator": LogisticRegression(), "cv": 2}
    elif "Boosting" in name:
        options |= {"n_estimators": 3}
    if "Regressor" in name and shift.name == "wasserstein":
        options |= {} if "Boosting" in name else {"loss": "absolute_error"}
    return getattr(sp, name)(**options).fit(X, y, sample_group=GROUP).score(X, y)


def test_the_table_lists_every_estimator():
    estimators = {name for name in sp.__all__ if re.match(r"Robust.*(Classifier|Regressor)", name)}
    assert {row[0] for row in ROWS} == estimators | {"audit"}


@pytest.mark.filterwarnings("ignore::shiftproof.ShiftproofWarning")
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
@pytest.mark.parametrize("shift", SHIFTS, ids=lambda shift: type(shift).__name__)
def test_a_pairing_works_or_points_to_one_that_does(row, shift):
    name, allowed = row[0], row[1 + ["reweighting", "kernel", "transport"].index(shift.kind)]
    for by in ("class", "group", "group_and_class", "sample"):
        if allowed in ("any", by) and not ("Regressor" in name and "class" in by):
            assert np.isfinite(use(name, shift, by))
        else:
            with pytest.raises(sp.InputError, match=r"\b([Uu]se|Pass)\b"):
                use(name, shift, by)
