import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint
from sklearn.svm import SVC

import shiftproof as sp
from tests import conic
from tests import conic_kernels as reference
from tests.conic_kernels import GAUSSIAN

SHIFTS = [
    sp.KL(0.2),
    sp.CVaR(0.3),
    sp.WorstGroup(),
    sp.MMD(0.05, kernel=GAUSSIAN),
    sp.Intersection(sp.MMD(0.05, kernel=GAUSSIAN), "chi2:0.5"),
]


def optimum(shift, losses, samples, rules=()):
    p = np.full(len(samples), 1 / len(samples))
    rows = samples.reshape(len(samples), -1)
    risk, more = reference.dual_risk(shift, losses, p, lambda k: reference.kernel_matrix(k, rows))
    return conic.solve(cp.Problem(cp.Minimize(risk), [*rules, *more]))


def squared(x, sample):
    return (x - sample) ** 2


@pytest.mark.parametrize(("radius", "risk", "x"), [(0.2, 1.070550, 0.8146), (1.5, 2.25, 1.5)])
def test_worked_example(radius, risk, x):
    shift = sp.MMD(radius, kernel=sp.Gaussian(2), support=[3])
    result = sp.minimize(squared, 0.0, [0, 1], shift=shift)
    assert result.worst_case_risk == pytest.approx(risk, abs=1e-6)
    assert result.x == pytest.approx(x, abs=5e-5)
    if radius == 0.2:
        np.testing.assert_allclose(
            result.worst_case_probabilities, [0.4919, 0.3549, 0.1533], atol=6e-5
        )
    support = np.array([0, 1, 3])
    assert np.all(result.worst_case.majorant(support) >= squared(result.x, support) - 1e-7)


@pytest.mark.parametrize("shift", SHIFTS, ids=str)
def test_least_squares(shift):
    rng = np.random.default_rng(0)
    (A0, A1), b, samples = rng.normal(size=(2, 6, 4)), rng.normal(size=6), rng.uniform(-1, 1, 15)
    result = sp.minimize(
        lambda x, s: np.sum(((A0 + s * A1) @ x - b) ** 2), np.zeros(4), samples, shift=shift
    )
    x = cp.Variable(4)
    losses = cp.hstack([cp.sum_squares((A0 + s * A1) @ x - b) for s in samples])
    assert result.worst_case_risk == pytest.approx(optimum(shift, losses, samples), rel=1e-6)


@pytest.mark.parametrize("shift", SHIFTS, ids=str)
def test_newsvendor_with_a_budget(shift):
    demand = np.random.default_rng(0).gamma(4, 0.5, size=(30, 3))

    def cost(order, demand):
        return np.maximum(order - demand, 4 * (demand - order)).sum(axis=-1)

    budget = LinearConstraint([1, 2, 1], ub=9)
    result = sp.minimize(
        cost, np.zeros(3), demand, shift=shift, bounds=(0, None), constraints=budget
    )
    x = cp.Variable(3, nonneg=True)
    surplus = np.ones((30, 1)) @ x[None] - demand
    losses = cp.sum(cp.maximum(surplus, -4 * surplus), axis=1)
    assert result.worst_case_risk == pytest.approx(
        optimum(shift, losses, demand, [x @ [1, 2, 1] <= 9]), rel=1e-6
    )
    assert result.x @ [1, 2, 1] <= 9 + 1e-9


@pytest.mark.parametrize("shift", [sp.KL(0), sp.MMD(0.02, kernel=GAUSSIAN)], ids=str)
def test_portfolio_on_the_simplex(shift):
    returns = np.random.default_rng(0).normal([0.5, 0.3, 0.1, -1], [2, 1, 0.5, 1], size=(40, 4))
    result = sp.minimize(
        lambda x, r: x[4] + np.maximum(-r @ x[:4] - x[4], 0) / 0.2,
        np.zeros(5),
        returns,
        shift=shift,
        bounds=Bounds([0, 0, 0, 0, -np.inf], np.inf),
        constraints=[LinearConstraint([1, 1, 1, 1, 0], 1, 1)],
    )
    x, level = cp.Variable(4, nonneg=True), cp.Variable()
    losses = level + cp.pos(-returns @ x - level) / 0.2
    assert result.worst_case_risk == pytest.approx(
        optimum(shift, losses, returns, [cp.sum(x) == 1]), rel=1e-6
    )
    assert result.x[:4].sum() == pytest.approx(1)
    assert result.x[:4].min() >= -1e-12


def test_support_vector_machine_is_the_case_without_a_shift():
    X, y = reference.make_data("hinge", 50)

    def hinge(x, rows):
        margins = (2 * rows[:, 2] - 1) * (rows[:, :2] @ x[:2] + x[2])
        return np.maximum(1 - margins, 0) + x[:2] @ x[:2] / (2 * 50)

    result = sp.minimize(hinge, np.zeros(3), np.column_stack([X, y]), shift="mmd:0")
    machine = SVC(kernel="linear", tol=1e-8).fit(X, y)
    np.testing.assert_allclose(result.x[:2], machine.coef_[0], atol=2e-3)


def test_groups_and_weights_agree_with_the_estimator():
    X, y = reference.make_data("absolute_error", 60)
    groups, weights = np.arange(60) % 4, np.linspace(1, 2, 60)
    model = sp.RobustRegressor(shift="kl:0.3", loss="absolute_error", alpha=0)
    result = sp.minimize(
        lambda x, rows: np.abs(rows[:, :2] @ x[:2] + x[2] - rows[:, 2]),
        np.zeros(3),
        np.column_stack([X, y]),
        shift="kl:0.3",
        sample_group=groups,
        sample_weight=weights,
    )
    expected = model.fit(X, y, weights, sample_group=groups).objective_
    assert result.worst_case_risk == pytest.approx(expected, rel=2e-6)


def test_domain_at_a_large_radius_is_worst_point_optimisation():
    result = sp.minimize(squared, 0.0, [0, 1], shift=sp.MMD(2, domain=(-1, 4)))
    assert (result.x, result.worst_case_risk) == pytest.approx((1.5, 6.25), abs=1e-5)


@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e9, 0), (1e-3, 0), (1, 1e5)])
def test_scale_of_the_problem_does_not_matter(scale, offset):
    samples = np.array([0.0, 1, 2, 7])
    for loss, power in ((squared, 2), (lambda x, s: np.abs(x - s), 1)):
        unit = sp.minimize(loss, 0.0, samples, shift="chi2:0.5")
        scaled = sp.minimize(loss, 0.0, samples * scale + offset, shift="chi2:0.5")
        assert scaled.worst_case_risk == pytest.approx(
            unit.worst_case_risk * scale**power, rel=1e-5
        )


def test_loss_with_a_limited_domain_and_one_that_explodes():
    samples = np.array([1.0, 2.0, 6.0])
    rate = sp.minimize(lambda x, s: x * s - np.log(x), 5.0, samples, shift="kl:0")
    log_rate = sp.minimize(lambda x, s: np.exp(x) - s * x, -20.0, samples, shift="kl:0")
    assert (rate.x, log_rate.x) == pytest.approx((1 / 3, np.log(3)), abs=1e-4)


def test_loss_of_one_sample_is_not_mistaken_for_a_batched_one():
    samples = np.random.default_rng(0).normal(size=(3, 3))
    result = sp.minimize(lambda x, s: (x - s[0]) ** 2, 0.0, samples, shift="kl:0")
    assert result.x == pytest.approx(samples[:, 0].mean(), abs=1e-5)


def test_implied_equalities_and_shaped_decisions():
    result = sp.minimize(
        lambda x, s: np.sum((x - s) ** 2),
        np.zeros((2, 2)),
        np.arange(8.0).reshape(2, 2, 2),
        shift="kl:0",
        bounds=[(0, None), (0, None), (1, 1), (None, None)],
        constraints=LinearConstraint([1, 1, 0, 0], ub=0),
    )
    np.testing.assert_allclose(result.x, [[0, 0], [1, 5]], atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shift": "arks:1"}, "use Wasserstein"),
        ({"radii": [1]}, "held_out="),
        ({"held_out": [[1, 2]]}, "same form"),
        ({"held_out": [1, np.nan]}, "held_out"),
        ({"held_out": [1], "shift": "wasserstein:1"}, "radii="),
        ({"held_out": [1], "shift": "worst"}, "no radius"),
        ({"bounds": (1, 0)}, "No decision satisfies"),
        ({"bounds": (0, 1, 2)}, "one pair"),
        ({"constraints": {"type": "eq"}}, "LinearConstraint"),
        ({"loss": lambda x, s: x * s}, "without limit"),
        ({"loss": lambda x, s: np.sin(x + s / 9)}, "not convex"),
        ({"loss": lambda x, s: np.log(x - s)}, "NaN"),
        ({"loss": lambda x, s: np.mean(x - s), "vectorized": True}, "not their mean"),
    ],
)
def test_bad_input_is_refused(changes, message):
    arguments = {"loss": squared, "start": 0.3, "samples": [1, 2, 4], "shift": "kl:0.1", **changes}
    with pytest.raises(sp.InputError, match=message):
        sp.minimize(**arguments)


@pytest.mark.parametrize(
    "bounds", [([0, 1, 2], [3, 4, 5]), (np.array([0, 1]), np.array([2, 3])), [0, 1, 2, 3]]
)
def test_lows_and_highs_are_not_read_as_pairs(bounds):
    size = np.size(bounds) // 2
    with pytest.raises(sp.InputError, match=r"Bounds\(lows, highs\)"):
        sp.minimize(
            lambda x, s: np.sum((x - s) ** 2), np.zeros(size), [9, 11], shift="kl:0", bounds=bounds
        )


@pytest.mark.parametrize(("later", "chosen"), [([1.0], "kl:0"), ([1.4, 1.8], "chi2:0.12")])
def test_held_out_samples_choose_the_radius(later, chosen):
    # The mean is 1. Under chi2:r the share of the 4 rises to (1 + √(3r))/4, and so to 0.4 at 0.12.
    options = {"shift": "chi2:0.03", "held_out": later, "radii": [0.3, 0.12]}
    result = sp.minimize(squared, 0.0, [0, 0, 0, 4], **options)
    assert str(result.shift) == chosen
    assert list(result.held_out_risks) == ["kl:0", "chi2:0.03", "chi2:0.12", "chi2:0.3"]
    decisions = 1 + np.sqrt(3 * np.array([0, 0.03, 0.12, 0.3]))
    expected = [squared(x, np.array(later)).mean() for x in decisions]
    np.testing.assert_allclose(list(result.held_out_risks.values()), expected, atol=2e-3)
    assert result.x == pytest.approx(np.mean(later), abs=1e-3)


def test_the_result_prints_in_two_lines():
    result = sp.minimize(squared, 0.0, np.arange(1000) % 2, shift="worst")
    assert str(result).splitlines() == [
        "Decision under worst: [0.5]",
        "Mean loss 0.25 as observed, 0.25 at worst",
    ]
