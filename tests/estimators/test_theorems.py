"""The four theorems of Hu, Niu, Sato and Sugiyama, on their two-Gaussian toy."""

import numpy as np
import pytest
from scipy.stats import norm

import shiftproof as sp


def toy(rng, n_rows=1000):
    """Nine rows in ten around (0, 0), and the rest around (3, 0)."""
    y = (np.arange(n_rows) >= 0.9 * n_rows).astype(int)
    return rng.normal(size=(n_rows, 2)) + np.outer(y, [3, 0]), y


def boundary(model):
    return -model.intercept_[0] / model.coef_[0, 0]


def class_accuracies(model):
    offsets = (model.intercept_[0] + np.array([0, 3]) * model.coef_[0, 0]) * [-1, 1]
    return norm.cdf(offsets / np.linalg.norm(model.coef_))


def test_the_toy_gives_the_published_accuracies():
    sets = [toy(np.random.default_rng(seed)) for seed in range(20)]
    for shift, published in [("kl:0", [0.98, 0.80]), ("kl:0.5", [0.94, 0.94])]:
        fits = [sp.RobustClassifier(shift).fit(*rows) for rows in sets]
        assert np.mean([*map(class_accuracies, fits)], axis=0) == pytest.approx(
            published, abs=0.025
        )


@pytest.mark.parametrize("shift", [sp.KL(0.5), sp.ChiSquare(0.5), sp.Hellinger(0.1)], ids=str)
def test_per_row_worst_case_error_ranks_classifiers_as_ordinary_error_does(shift):
    X, y = toy(np.random.default_rng(0), 10_000)
    errors = np.array([(X[:, 0] > cut) != y for cut in np.linspace(0.2, 5, 30)])
    per_row = np.array([shift.worst_case(row).risk for row in errors])
    by_class = [
        shift.worst_case([row[y == 0].mean(), row[y == 1].mean()], [9, 1]).risk for row in errors
    ]
    ordinary = errors.mean(axis=1)
    order = np.sign(np.round(per_row[:, None] - per_row, 10))
    assert np.array_equal(order, np.sign(ordinary[:, None] - ordinary))
    assert np.argmin(by_class) < np.argmin(ordinary)


def test_per_row_robustness_learns_the_training_distributions_boundary():
    X, y = toy(np.random.default_rng(0), 50_000)
    bayes = 1.5 + np.log(9) / 3
    assert boundary(sp.RobustClassifier("kl:0.5", by="sample").fit(X, y)) == pytest.approx(
        bayes, abs=0.1
    )
    assert boundary(sp.RobustClassifier("kl:0.5", by="class").fit(X, y)) == pytest.approx(
        1.5, abs=0.05
    )


@pytest.mark.filterwarnings("ignore::shiftproof.ConcentrationWarning")
def test_an_outlier_moves_the_per_row_fit_more():
    X, y = toy(np.random.default_rng(0))
    turned = {}
    for by in ("sample", "class"):
        model = sp.RobustClassifier("kl:0.5", by=by)
        before = np.arctan2(*model.fit(X, y).coef_[0, ::-1])
        after = np.arctan2(*model.fit(np.vstack([X, [8, 8]]), np.append(y, 0)).coef_[0, ::-1])
        turned[by] = abs(after - before)
    assert turned["sample"] > 3 * turned["class"]


def test_estimation_error_falls_at_least_as_the_fourth_root():
    # By symmetry the population's optimum weighs the classes equally: the log odds are 3x − 4.5.
    rng, sizes, truth = np.random.default_rng(0), [500, 2000, 8000], [3, 0, -4.5]
    errors = []
    for size in sizes:
        fits = [sp.RobustClassifier("kl:1", alpha=0).fit(*toy(rng, size)) for _ in range(15)]
        errors.append(
            np.mean([np.linalg.norm(np.append(f.coef_, f.intercept_) - truth) for f in fits])
        )
    assert np.polyfit(np.log(sizes), np.log(errors), 1)[0] < -0.25
