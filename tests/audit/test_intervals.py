"""Coverage and width by simulation. benchmarks/audit_coverage.py is the thorough version."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import rel_entr
from scipy.stats import binomtest

import shiftproof as sp
from shiftproof._audit.intervals import _upper_end

EQUAL, TIED, UNTIED = np.ones(10), np.full(10, 0.2), np.linspace(0.05, 0.35, 10)


def simulate(shift, sizes, risks, n_rows, repeats, *, continuous=False):
    """Coverage, and the mean width over the estimates' 95% spread."""
    rng, shares = np.random.default_rng(0), np.divide(sizes, np.sum(sizes))
    figures = []
    for _ in range(repeats):
        group = np.repeat(np.arange(len(shares)), rng.multinomial(n_rows, shares))
        means = np.asarray(risks)[group]
        losses = rng.exponential(means) if continuous else rng.random(n_rows) < means
        report = sp.audit(losses=losses, sample_group=group, shift=shift)
        figures.append((report.worst_case_risk, *report.interval))
    estimate, low, high = np.transpose(figures)
    truth = sp.as_shift(shift).worst_case(risks, shares).risk
    spread = np.ptp(np.quantile(estimate, [0.025, 0.975]))
    return np.mean((low <= truth) & (truth <= high)), np.mean(high - low) / spread


def assert_covers(coverage, repeats):
    assert binomtest(round(coverage * repeats), repeats, 0.94, alternative="less").pvalue > 0.05


@pytest.mark.parametrize(("risks", "widest"), [(TIED, 2.0), (UNTIED, 1.5)])
def test_the_interval_covers_and_is_not_wide(risks, widest):
    coverage, width = simulate("kl:0.5", EQUAL, risks, 10_000, 200)
    assert_covers(coverage, 200)
    assert width < widest


@pytest.mark.parametrize(
    ("shift", "sizes", "risks", "n_rows"),
    [
        ("kl:0.5", [1, 1], [0.2, 0.2], 100),
        ("kl:0.5", [50, 1], [0.02, 0.8], 2000),  # most of the noise is in the mix
        ("kl:0.5", np.geomspace(1, 0.005, 50), np.linspace(0, 0.35, 50), 1000),
        ("chi2:0.5", EQUAL, np.arange(10) % 2 * 0.02, 1000),
        ("cvar:0.2", np.ones(50), np.full(50, 0.2), 100_000),
        ("worst", EQUAL, TIED, 1000),
    ],
)
def test_the_interval_covers_hard_cases(shift, sizes, risks, n_rows):
    assert_covers(simulate(shift, sizes, risks, n_rows, 100)[0], 100)


def test_the_interval_covers_a_continuous_loss():
    assert_covers(simulate("kl:0.5", EQUAL, UNTIED, 1000, 100, continuous=True)[0], 100)


def test_the_interval_over_rows_has_the_delta_method_width():
    losses = np.random.default_rng(0).uniform(size=20_000)
    influence = losses + np.sqrt(0.1) * (losses - 0.5) ** 2 / (2 * losses.std())
    width = 2 * 1.96 * influence.std() / np.sqrt(len(losses))
    assert_allclose(np.ptp(sp.audit(losses=losses).interval), width, rtol=0.15)


def test_error_rates_get_clopper_pearson_intervals():
    wrong, group = np.arange(103) < 20, np.arange(103) >= 100
    report = sp.audit(losses=wrong, sample_group=group)
    expected = [binomtest(*counts).proportion_ci() for counts in ((20, 100), (0, 3))]
    assert_allclose(report.groups.select("low", "high").to_numpy(), expected)
    assert_allclose(report.ordinary_interval, binomtest(20, 103).proportion_ci())


@pytest.mark.parametrize("options", [{}, {"cost": {1: 10}}, {"by": "sample"}])
def test_a_model_without_errors_is_not_called_perfect(options):
    report = sp.audit([0] * 50 + [1] * 3, [0] * 50 + [1] * 3, **options)
    assert report.worst_case_risk == report.interval[0] == 0
    assert report.interval[1] > 0.1


def test_a_constant_loss_is_its_own_worst_case():
    report = sp.audit(losses=np.full(60, 2.0), sample_group=np.arange(60) % 7)
    assert report.worst_case_risk == 2
    assert_allclose(report.interval, [2, np.inf])  # a loss of your own has no known ceiling


def test_the_upper_end_is_the_best_that_a_general_optimiser_finds():
    rows, errors = np.array([400, 60, 8]), np.array([80, 9, 0])
    group = np.repeat(range(3), rows)
    wrong = np.concatenate([np.arange(n) < k for n, k in zip(rows, errors, strict=True)])
    report, rate = sp.audit(losses=wrong, sample_group=group), (errors + 0.5) / rows

    def room(r):
        return 1.96**2 - 2 * rows @ (rel_entr(rate, r) + rel_entr(1 - rate, 1 - r))

    def negated(r):
        return -sp.KL(0.5).worst_case(r, rows).risk

    limits = {"bounds": [(0.01, 0.99)] * 3, "constraints": {"type": "ineq", "fun": room}}
    best = max(-minimize(negated, rate + step, **limits).fun for step in 0.1 * np.eye(3))
    assert_allclose(_upper_end(report._adversary, report._evidence, 1.96), best, rtol=1e-3)


@pytest.mark.parametrize("group", [None, np.arange(100) % 2])
def test_a_flawless_regression_has_no_upper_end_but_can_be_breached(group):
    y, options = np.linspace(0, 1, 100), {"loss": "squared_error", "sample_group": group}
    report = sp.audit(y, y, **options)
    assert report.interval == report.ordinary_interval == (0, np.inf)
    assert not report.shuffled_risk
    assert "0 or more" in report.to_html()
    assert sp.monitor(report.to_dict(), y, y + 0.1, sample_group=group).breached
    later = sp.backtest(y, y, np.arange(100) // 50, **options)
    assert not later.breached
    assert "e-10" not in repr(report) + repr(later)
    assert "<svg" in later.to_html()


def test_errors_that_cost_nothing_are_certain():
    report = sp.audit([0, 1] * 50, [0, 0, 1, 1] * 25, cost={0: 0})
    assert report.groups["high"][0] == 0 < report.groups["high"][1]
    assert report.interval[0] < report.worst_case_risk < report.interval[1] <= 1
