"""What users do with the further sets: text forms, columns, audits and decisions."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats

import shiftproof as sp
from shiftproof._solvers.sample import Sample

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
Y = X @ [1.0, -1.0] + RNG.normal(size=400) / 2
SPECTRAL = [sp.Extremile(3), sp.ExponentialSpectral(2), sp.Spectral([0, 1, 1, 5])]


@pytest.mark.parametrize(
    "shift",
    [
        *SPECTRAL,
        sp.MarginalCVaR(0.2, columns=["Age", "a+b, c=d", "2020", "-1", ".5", 3], lipschitz=1e20),
        sp.Composed(sp.Wasserstein(0.1, order=2, fixed="sex"), "worst"),
        sp.Satisficing(0.4, sp.Composed("arks:1", "kl:0.5")),
        sp.Bayesian("chi2:0.1", model="exponential", draws=3),
        sp.Trimmed(0.05, "spectral:1,2"),
        sp.Holistic(0.1, noise=0.2, corruption=0.05),
    ],
    ids=str,
)
def test_the_text_form_gives_the_same_shift(shift):
    assert sp.as_shift(str(shift)) == shift


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("trim:0.05", r"trim:0.05\+kl:0.1"),
        ("trim:5+kl:1", "below 1"),
        ("trim:0.1+mmd:0.1", "kl:0.5"),
        ("kl:0.1+wasserstein:0.1", r"wasserstein:0.1\+kl:0.5"),
        ("satisfice:1+worst", "kl:0.5"),
        ("mot:0.1,theta=2", "move_cost"),
        ("mot:0.1,move_cost=high", "finite number"),
        ("spectral:3,1", "smallest losses first"),
        ("extremile:0.5", "at least 1"),
    ],
)
def test_bad_text_names_the_remedy(text, remedy):
    with pytest.raises(sp.InputError, match=remedy):
        sp.as_shift(text)


def test_an_extremile_is_the_expected_largest_of_several_draws():
    losses, p = np.array([3.0, 1.0, 3.0, 2.0, 9.0]), np.array([0.1, 0.4, 0.3, 0.2, 0.0])
    draws = map(list, itertools.product(range(5), repeat=3))
    case = sp.Extremile(3).worst_case(losses, p)
    assert case.risk == pytest.approx(sum(p[i].prod() * losses[i].max() for i in draws))
    assert case.probabilities[2] == pytest.approx(3 * case.probabilities[0])
    assert sp.Extremile(1).covering(case.probabilities, p).draws == pytest.approx(3)


@pytest.mark.parametrize("shift", SPECTRAL, ids=str)
def test_a_spectral_risk_over_groups_is_minimised_and_audited(shift):
    group = np.digitize(X[:, 0], [-1, 0, 0.3])
    y = Y + group % 2
    model = sp.RobustRegressor(shift, alpha=0).fit(X, y, sample_group=group)

    def risk(x):
        sums = np.bincount(group, (X @ x[:2] + x[2] - y) ** 2)
        return shift.worst_case(sums / np.bincount(group), np.bincount(group)).risk

    found = np.append(model.coef_, model.intercept_)
    assert model.objective_ <= optimize.minimize(risk, found, method="Nelder-Mead").fun * (1 + 1e-6)
    options = {"sample_group": group, "loss": "squared_error", "shift": shift}
    report = sp.audit(y, model.predict(X), **options)
    assert report.worst_case_risk == pytest.approx(model.objective_)
    assert report.interval[0] < report.worst_case_risk < report.interval[1]
    assert str(shift) in report.to_dict()["shift"]


def test_trimming_finds_the_corrupt_rows():
    y = np.where(np.arange(400) < 20, 30 - 10 * Y, Y)
    model = sp.RobustRegressor("trim:0.05+cvar:0.5").fit(X, y)
    clean = sp.RobustRegressor("cvar:0.5").fit(X[20:], Y[20:])
    assert model.objective_ == pytest.approx(clean.objective_, rel=1e-5)
    assert not model.worst_case_probabilities_[:20].any()
    grouped = sp.RobustRegressor("trim:0.05+worst").fit(X, y, sample_group=np.arange(400) % 2)
    np.testing.assert_allclose(grouped.coef_, [1, -1], atol=0.1)


@pytest.mark.parametrize("text", ["arks:0.5,fixed={}", "marginal-cvar:0.2,columns={}"])
def test_a_column_has_a_name_or_a_position(text):
    frame = pl.DataFrame(X, schema=["Age", "pay"])
    by_name = sp.RobustRegressor(text.format("pay")).fit(frame, Y)
    by_position = sp.RobustRegressor(text.format(1)).fit(X, Y)
    np.testing.assert_allclose(by_name.coef_, by_position.coef_)
    searched = sp.RobustRegressorCV(text.format("pay"), alphas=[1e-4], cv=2).fit(frame, Y)
    np.testing.assert_allclose(searched.coef_, by_name.coef_)


def test_a_kernel_model_shifts_by_its_columns_and_not_by_its_features():
    X_few = np.column_stack([X[:60, 0], X[:60, 1] > 0])
    shift = "marginal-cvar:0.5,columns=1"
    marginal = sp.RobustKernelRegressor(shift, random_state=0).fit(X_few, Y[:60])
    grouped = sp.RobustKernelRegressor("cvar:0.5", random_state=0)
    grouped.fit(X_few, Y[:60], sample_group=X_few[:, 1])
    assert marginal.objective_ == pytest.approx(grouped.objective_, rel=1e-5)
    with pytest.raises(sp.InputError, match="fix"):
        sp.RobustKernelRegressor("wasserstein:0.1,fixed=0").fit(X_few, Y[:60])


@pytest.mark.filterwarnings("ignore::shiftproof.CollapseWarning")
def test_a_constant_target_converges():
    model = sp.RobustRegressor("mot:0.05").fit(X[:60], np.full(60, 3.0))
    assert model.predict(X[:1]) == pytest.approx(3)


def test_a_radius_is_suggested_for_a_spectral_risk():
    found = sp.suggest_radius({"a": 0.1, "b": 0.9}, family="extremile", grow={"a": 1.9})
    assert found.shift.draws == pytest.approx(2)


def test_a_marginal_audit_names_the_subpopulation_and_ignores_noise():
    job = np.where(X[:, 0] > 0.8, "cook", "nurse")
    frame = pl.DataFrame({"job": job, "age": np.where(np.arange(400) < 9, np.nan, X[:, 1])})
    errors = 1.0 * (np.random.default_rng(1).random(400) < np.where(job == "cook", 0.5, 0.2))
    report = sp.audit(losses=errors, X=frame, shift="marginal-cvar:0.1,columns=job")
    assert report.worst_case_risk == pytest.approx(errors[job == "cook"].mean())
    assert report.groups.sort("worst_case_share")["group"][-1] == "job = cook"
    assert sp.audit(losses=errors, shift="cvar:0.1").worst_case_risk == 1
    both = sp.audit(losses=errors, X=frame, shift="marginal-cvar:0.1", limit=0.4)
    assert both.interval[0] < 0.5 < both.interval[1]
    assert both.to_dict()["breaking_point"].startswith("marginal-cvar")
    with pytest.raises(sp.InputError, match="'job', 'age'"):
        sp.audit(losses=errors, X=frame, shift="marginal-cvar:0.1,columns=Job")


def test_a_conditional_audit_takes_the_worst_within_each_category():
    job = np.array(["cook", "nurse", "spy"])[np.arange(400) % 3]
    losses = Y**2 * (1 + np.arange(400) % 3)
    report = sp.audit(losses=losses, X=pl.DataFrame({"job": job}), shift="conditional-cvar:0.3")
    parts = [losses[job == name] for name in set(job)]
    expected = sum(len(part) * sp.CVaR(0.3).worst_case(part).risk for part in parts) / 400
    assert report.worst_case_risk == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("family", ["wasserstein:1", "cvar:0.5", "extremile:1", "kl:0.001"])
def test_satisficing_finds_the_size_at_which_the_limit_is_reached(family):
    model = sp.RobustRegressor(sp.Satisficing(0.4, family)).fit(X, Y)
    assert 0.4 * (1 - 1e-5) <= model.objective_ <= 0.4
    again = sp.RobustRegressor(model.fitted_shift_).fit(X, Y)
    assert again.objective_ == pytest.approx(0.4, rel=1e-5)


def test_satisficing_decides_and_says_when_the_limit_is_out_of_reach():
    def decide(limit):
        shift = f"satisfice:{limit}+tv:1"
        return sp.minimize(lambda x, z: (x - z) ** 2, 0.0, [0, 0, 0, 1], shift=shift)

    # Moving a share t of the mass to 1 leaves the variance (1/4 + t)(3/4 − t).
    assert decide(0.24).shift.radius == pytest.approx(0.15, abs=1e-4)
    with pytest.warns(sp.ShiftproofWarning, match="0.1875.*Raise the limit"):
        assert decide(0.1).shift.is_plain
    with pytest.warns(sp.ShiftproofWarning, match="0.25.*Lower the limit"):
        decide(0.3)


def test_bayesian_decisions_agree_with_the_posterior_in_closed_form():
    demand = np.array([2.0, 9, 4, 1, 3, 5, 7, 1])
    # Given the rate r, the worst half of an exponential has the mean (1 + log 2)/r.
    shift = sp.Bayesian("cvar:0.5", model="exponential", draws=600, samples=40)
    drawn = shift.sample(Sample(demand[:, None], None), np.random.default_rng(0))
    tails = np.sort(drawn.X.reshape(600, 40), axis=1)[:, 20:].mean()
    assert tails == pytest.approx((1 + np.log(2)) * 9 * demand.mean() / 8, rel=0.05)
    # Around a normal, KL raises the mean by √(2·radius) standard deviations.
    shift = sp.Bayesian("kl:0.02", draws=10, samples=1000)
    result = sp.minimize(lambda x, z: z + (x - 1) ** 2, 0.0, 3 * X[:, 0], shift=shift)
    expected = 3 * (X[:, 0].mean() + 0.2 * X[:, 0].std())
    assert result.worst_case_risk == pytest.approx(expected, abs=0.15)
    assert result.x == pytest.approx(1, abs=1e-3)


def test_a_bayesian_regression_agrees_with_the_normal_tail():
    model = sp.RobustRegressor("bayes+cvar:0.5", loss="absolute_error").fit(X, Y)
    plain = sp.RobustRegressor("kl:0").fit(X, Y)
    tail = 4 * stats.norm.pdf(stats.norm.ppf(0.75)) * np.sqrt(plain.objective_)
    assert model.objective_ == pytest.approx(tail, rel=0.03)
    np.testing.assert_allclose(model.coef_, plain.coef_, atol=0.03)


@pytest.mark.parametrize(
    "shift", ["marginal-cvar:0.3,columns=job", "wasserstein:9,fixed=job,0", "satisfice:1+kl:0.1"]
)
def test_a_table_is_fitted_with_the_names_of_its_columns(shift):
    job = np.array(["cook", "nurse", "spy"])[np.arange(400) % 3]
    table = pl.DataFrame({"a": X[:, 0], "job": job, "b": X[:, 1], "y": Y + (job == "spy")})
    result = sp.fit_table(table, target="y", shift=shift, alpha=1e-3, folds=2)
    probes = pl.DataFrame({"a": [0, 1, 0, 0], "job": ["cook"] * 3 + ["spy"], "b": [0, 0, 1, 0]})
    base, *others = result.model.predict(probes)
    if "fixed" in shift:  # the only column that moves is of no use
        np.testing.assert_allclose(others - base, [1, 0, 1], atol=0.3)
    else:
        np.testing.assert_allclose(others - base, [1, -1, 1], atol=0.3)
    if "columns" in shift:
        audited = sp.audit_table(table, model=result.model, target="y", shift=shift).report
        for report in (result.report, audited):
            assert report.groups["group"].to_list() == ["job = cook", "job = nurse", "job = spy"]
