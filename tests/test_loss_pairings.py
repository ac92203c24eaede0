"""The manual's table of the losses and penalties that each shift takes.

``python -m tests.test_loss_pairings`` rewrites it.
"""

import warnings
from pathlib import Path

import numpy as np
import pytest

import shiftproof as sp
from shiftproof._losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES
from shiftproof._shifts.text import text_forms

TABLE = Path(__file__).parents[1] / "docs/research/losses.txt"
REWEIGHTING = "any reweighting"
SHIFTS = {
    REWEIGHTING: "kl:0.1",
    "MMD": "mmd:0.01",
    "Wasserstein": "wasserstein:0.01",
    "KernelSmoothing": "arks:0.01",
    "Sinkhorn": "sinkhorn:0.1",
    "OutlierWasserstein": sp.OutlierWasserstein(0.01),
    "MOT": "mot:0.01",
    "Holistic": "holistic:0.01",
    "MarginalCVaR": "marginal-cvar:0.9,columns=0",
    "ConditionalCVaR": "conditional-cvar:0.9",
    "Composed": "wasserstein:0.01+kl:0.1",
    "Trimmed": "trim:0.05+kl:0.1",
    "Bayesian": sp.Bayesian("kl:0.1", draws=2, samples=20),
    "Satisficing": sp.Satisficing(3.0, "kl:0.1"),
    "Anchor": "anchor:2",
}
LOSSES = (*CLASSIFICATION_LOSSES, *REGRESSION_LOSSES)
VARIANTS = {"L1": {"l1_ratio": 1}, "signs": {"signs": 1}, "kernel": {"max_rank": 4}}
HEADER = ["Shift", *(f"`{loss}`" for loss in LOSSES), *VARIANTS]

X = np.random.default_rng(0).normal(size=(30, 2))
AMOUNT = np.exp(X[:, 0] / 2 + np.random.default_rng(1).normal(size=30) / 4)


def works(shift, loss, **options):
    """Whether it gives finite predictions. Otherwise it must be refused as bad input."""
    classes = loss in CLASSIFICATION_LOSSES
    name = f"Robust{'Kernel' * ('max_rank' in options)}{'Classifier' if classes else 'Regressor'}"
    model = getattr(sp, name)(shift, loss=loss, alpha=0.01, tol=1e-3, **options)
    try:
        with warnings.catch_warnings(action="ignore", category=sp.ShiftproofWarning):
            model.fit(X, AMOUNT > 1 if classes else AMOUNT, sample_group=np.arange(30) % 2)
    except sp.InputError:
        return False
    assert np.isfinite([model.objective_, *model.predict(X)]).all()
    return True


def line(cells):
    return f"| {' | '.join(cells)} |"


def row(name):
    shift = SHIFTS[name]
    takes = {loss: works(shift, loss) for loss in LOSSES}
    loss = "hinge" if takes["hinge"] else "squared_error"
    results = [*takes.values(), *(works(shift, loss, **each) for each in VARIANTS.values())]
    label = name if name == REWEIGHTING else f"`{name}`"
    return line([label, *("yes" if result else "no" for result in results)])


@pytest.mark.parametrize("name", SHIFTS)
def test_the_table_says_what_works(name):
    assert row(name) in TABLE.read_text(encoding="utf-8").splitlines()


def test_the_table_has_every_loss_and_every_family_with_a_text_form():
    assert TABLE.read_text(encoding="utf-8").startswith(line(HEADER))
    assert {each.__name__ for each in text_forms().values() if not each.reweights} <= set(SHIFTS)


if __name__ == "__main__":
    lines = [line(HEADER), line(["---"] * len(HEADER)), *map(row, SHIFTS)]
    TABLE.write_text("\n".join(lines) + "\n", encoding="utf-8")
