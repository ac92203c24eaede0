import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shiftproof as sp
from shiftproof._solvers.smoothing import LocalSample
from tests import conic

LOSSES, MIX = [0.1, 0.2, 0.6], [0.7, 0.2, 0.1]
TEXTS = ["kl:0.5", "chi2:0.5", "hellinger:0.1", "reverse-kl:0.5", "tv:0.2", "cvar:0.2", "worst"]
BALLS = [sp.KL, sp.ChiSquare, sp.Hellinger, sp.ReverseKL, sp.TotalVariation]
GENERATORS = {
    sp.KL: lambda t: t * np.log(t),
    sp.ChiSquare: lambda t: (t - 1) ** 2,
    sp.Hellinger: lambda t: (np.sqrt(t) - 1) ** 2,
    sp.ReverseKL: lambda t: -np.log(t),
    sp.TotalVariation: lambda t: np.abs(t - 1) / 2,
}
SHIFTS = [*map(sp.as_shift, TEXTS), sp.FDivergence(0.3, f=lambda t: (t - 1) ** 2 / t)]
every_shift = pytest.mark.parametrize("shift", SHIFTS, ids=str)


def problems(count, seed=0):
    """Random losses and mixes; every other one has ties."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        size = rng.integers(2, 12)
        losses = rng.normal(size=size) if index % 2 else rng.integers(0, 3, size).astype(float)
        yield losses, rng.dirichlet(np.full(size, 0.8))


@pytest.mark.parametrize(
    ("text", "risk"),
    {
        "kl:0.5": 0.360910,
        "kl:3": 0.6,
        "chi2:0.5": 0.275119,
        "chi2:5": 0.501988,
        "hellinger:0.1": 0.293676,
        "reverse-kl:0.5": 0.397619,
        "tv:0.2": 0.27,
        "cvar:0.2": 0.4,
        "worst": 0.6,
    }.items(),
)
def test_known_values(text, risk):
    assert sp.as_shift(text).worst_case(LOSSES, MIX).risk == pytest.approx(risk, abs=5e-7)


def test_cvar_splits_the_row_at_its_boundary():
    case = sp.CVaR(0.3).worst_case([1, 2, 3, 10])
    assert case.risk == pytest.approx(53 / 6)
    assert_allclose(case.probabilities, [0, 0, 1 / 6, 5 / 6])


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("family", [*BALLS, sp.CVaR])
@pytest.mark.parametrize("radius", [0.01, 0.3, 0.95])
def test_risk_matches_a_conic_solver(family, radius):
    for losses, p in problems(4):
        expected = conic.worst_risk(family(radius), losses, p)
        assert family(radius).worst_case(losses, p).risk == pytest.approx(expected, abs=2e-7)


@pytest.mark.parametrize("family", BALLS)
@pytest.mark.parametrize("radius", [0, 1e-3, 0.4, 5])
def test_own_generator_matches_the_built_in(family, radius):
    own = sp.FDivergence(radius, f=GENERATORS[family])
    for losses, p in problems(4):
        expected = family(radius).worst_case(losses, p).risk
        assert own.worst_case(losses, p).risk == pytest.approx(expected, abs=2e-7)


@every_shift
def test_worst_mix_is_allowed_and_attains_the_risk(shift):
    for losses, p in problems(20):
        case = shift.worst_case(losses, p)
        assert case.probabilities.min() >= 0
        assert case.probabilities.sum() == pytest.approx(1, abs=1e-12)
        assert shift.contains(case.probabilities, p)
        assert case.probabilities @ losses == pytest.approx(case.risk)


@every_shift
def test_risk_rises_with_the_losses_and_the_radius(shift):
    for losses, p in problems(6):
        higher = losses + np.random.default_rng(0).exponential(0.1, len(p))
        assert shift.worst_case(higher, p).risk > shift.worst_case(losses, p).risk
        risks = [step.worst_case(losses, p).risk for step in shift.path(p, 6)]
        assert np.diff(risks).min() > -1e-8
        assert risks[0] == pytest.approx(p @ losses, abs=1e-6)
        assert risks[-1] == pytest.approx(losses.max(), abs=1e-6)


@every_shift
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (3, -1e4)])
def test_risk_follows_a_change_of_units(shift, scale, offset):
    for losses, p in problems(6):
        moved = shift.worst_case(scale * losses + offset, p).risk
        assert (moved - offset) / scale == pytest.approx(shift.worst_case(losses, p).risk, abs=1e-8)


@every_shift
def test_equal_losses_leave_the_mix_alone(shift):
    case = shift.worst_case([2, 2, 2], MIX)
    assert case.risk == 2
    assert_allclose(case.probabilities, MIX)


@every_shift
def test_splitting_a_group_or_adding_an_empty_one_changes_nothing(shift):
    whole = shift.worst_case(LOSSES, MIX).probabilities
    split = shift.worst_case([0.1, 0.2, 0.6, 0.6, 99], [0.7, 0.2, 0.025, 0.075, 0]).probabilities
    assert_allclose(split, [*whole[:2], whole[2] / 4, whole[2] * 3 / 4, 0], atol=1e-7)
    assert split[-1] == 0


@pytest.mark.parametrize("family", BALLS)
def test_the_extremes_are_the_mean_and_the_maximum(family):
    assert_allclose(family(0).worst_case(LOSSES, MIX).probabilities, MIX)
    assert family(1e-18).worst_case(LOSSES, MIX).risk == pytest.approx(0.17, abs=1e-8)
    assert family(1e6).worst_case(LOSSES, MIX).risk == pytest.approx(0.6, abs=1e-12)


def test_a_million_rows_match_closed_forms():
    losses = np.random.default_rng(0).uniform(size=1_000_000)
    pearson = losses.mean() + np.sqrt(0.1) * losses.std()
    assert sp.ChiSquare(0.1).worst_case(losses).risk == pytest.approx(pearson, rel=1e-11)
    tail = np.sort(losses)[-200_000:].mean()
    assert sp.CVaR(0.2).worst_case(losses).risk == pytest.approx(tail, rel=1e-11)
    q = np.exp(3 * losses) / np.exp(3 * losses).sum()
    radius = q @ np.log(q * len(q))
    assert sp.KL(radius).worst_case(losses).risk == pytest.approx(q @ losses, rel=1e-11)


@every_shift
def test_a_batch_gives_each_row_its_own_answer(shift):
    batch = np.array([LOSSES, [1.0, 1, 1], [5, 0, 0], [0, 2, 2]])
    expected = [shift.worst_case(losses, MIX).probabilities for losses in batch]
    assert_allclose(shift.worst_mix(np, batch, np.array(MIX)), expected, atol=1e-12)


@every_shift
@pytest.mark.parametrize("temperature", [0.02, 1.0])
def test_smoothing_brackets_the_risk_and_has_the_right_derivatives(shift, temperature):
    losses, p, move = np.array([0.1, 0.55, 0.6, 0.3]), np.array([0.5, 0.2, 0.1, 0.2]), 1e-4
    direction = np.array([1.0, -2, 0.5, 0.3])
    points = [losses + sign * move * direction for sign in (0, 1, -1)]
    here, up, down = (shift.smoothed(LocalSample(point, p), temperature) for point in points)
    assert here.risk - 1e-8 <= shift.worst_case(losses, p).risk <= here.bound + 1e-8
    slope = (up.value - down.value) / (2 * move)
    assert slope == pytest.approx(p * here.ratios(losses) @ direction, abs=1e-4)
    expected = np.zeros(4)
    for weights, fixed, _ in here.sensitivities(losses):
        held = fixed * (p * weights)
        expected += p * weights * direction
        expected -= held.T @ np.linalg.solve(held @ fixed.T, held @ direction)
    change = p * (up.ratios(points[1]) - down.ratios(points[2])) / (2 * move)
    assert_allclose(change, expected, atol=1e-3, rtol=5e-3)


@pytest.mark.parametrize("text", TEXTS)
def test_shifts_are_values(text):
    shift = sp.as_shift(text)
    assert str(shift) == text
    assert len({shift, copy.deepcopy(shift), pickle.loads(pickle.dumps(shift))}) == 1
    with pytest.raises(AttributeError):
        shift.radius = 1


@pytest.mark.parametrize("text", ["kl:abc", "kl", "kl:-1", "kl:nan", "cvar:0", "cvar:2", "x:1", 3])
def test_bad_text_is_refused_by_name(text):
    with pytest.raises(sp.InputError, match=f"shift={text!r}"):
        sp.as_shift(text)


def test_radius_may_be_any_real_number():
    assert sp.KL(np.float32(0.5)) == sp.KL(0.5)
    with pytest.raises(sp.InputError, match="radius=nan"):
        sp.KL(float("nan"))


@pytest.mark.parametrize(
    ("f", "fault"),
    [(np.log, "not convex"), (np.square, r"f\(1\) = 1"), (lambda t: 0.0, "one value per ratio")],
)
def test_a_generator_that_is_no_divergence_is_refused(f, fault):
    with pytest.raises(sp.InputError, match=fault):
        sp.FDivergence(0.1, f=f)


@pytest.mark.parametrize(
    ("losses", "p", "fault"),
    [([1, np.nan], None, "losses has 1 NaN"), ([1, 2], [1], "shape"), ([1, 2], [2, -1], "-1")],
)
def test_bad_losses_and_mixes_are_refused(losses, p, fault):
    with pytest.raises(sp.InputError, match=fault):
        sp.KL(0.5).worst_case(losses, p)


@pytest.mark.parametrize("fraction", [1e-5, 0.2, 0.99])
@pytest.mark.parametrize("kind", ["continuous", "tied", "misleading"])
def test_cvar_of_many_losses_is_the_mean_of_their_tail(fraction, kind):
    rng = np.random.default_rng(0)
    losses, p = rng.exponential(size=50_000), rng.dirichlet(np.ones(50_000))
    if kind == "tied":
        losses = losses.round()
    if kind == "misleading":  # these are the losses that a first guess sees
        losses[::25] += 10
    order = np.argsort(-losses)
    tail = np.diff(np.minimum(np.cumsum(p[order]), fraction), prepend=0)
    expected = tail @ losses[order] / fraction
    assert sp.CVaR(fraction).worst_case(losses, p).risk == pytest.approx(expected, rel=1e-10)
