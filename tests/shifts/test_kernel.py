import numpy as np
import pytest
from sklearn.base import clone

import shiftproof as sp
from shiftproof._data.groups import encode
from shiftproof._kernels import norms
from shiftproof._solvers.kernel import embedding, working_set
from shiftproof._solvers.sample import Sample
from tests import conic_kernels as reference
from tests.conic_kernels import COMBINATIONS, GAUSSIAN


def problem(n_rows, n_features=2, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n_rows, n_features))
    return np.abs(points[:, 0]) + rng.uniform(size=n_rows) / 4, points, rng.dirichlet([5] * n_rows)


def distance(kernel, points, move):
    return np.sqrt(move @ reference.kernel_matrix(kernel, points) @ move)


def test_mass_moves_to_a_point_of_probability_zero():
    case = sp.MMD(0.5, kernel=sp.Gaussian(1)).worst_case([0, 1], [1, 0], points=[0, 1])
    assert case.risk == pytest.approx(0.5 / np.sqrt(2 - 2 / np.e), abs=1e-8)


def test_identity_kernel():
    case = sp.MMD(0.1, kernel=sp.Linear()).worst_case([0, 1, 2], points=np.eye(3))
    assert case.risk == pytest.approx(1 + 0.1 * np.sqrt(2), abs=1e-8)


def test_cutting_planes_tighten_the_support():
    on_data = sp.MMD(0.1, kernel=sp.Gaussian(1)).worst_case(np.square, points=[0, 0.5])
    case = sp.MMD(0.1, kernel=sp.Gaussian(1), domain=(-1, 1)).worst_case(np.square, points=[0, 0.5])
    assert on_data.risk == pytest.approx(0.162587, abs=1e-6)
    assert case.risk == pytest.approx(0.27244, abs=5e-6)
    grid = np.linspace(-1, 1, 20_001)
    assert np.max(grid**2 - case.majorant(grid)) <= case.violation + 1e-8 <= 1e-6


@pytest.mark.parametrize("shift", COMBINATIONS, ids=repr)
def test_risk_matches_the_definition_of_the_set(shift):
    losses, points, p = problem(60)
    case = shift.worst_case(losses, p, points=points)
    expected = reference.worst_risk(shift, losses, p, lambda k: reference.kernel_matrix(k, points))
    assert case.risk == pytest.approx(expected, rel=1e-6)
    assert case.probabilities @ losses == pytest.approx(expected, rel=1e-6)
    assert case.probabilities.min() >= 0
    assert case.probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize(("n_rows", "rank"), [(200, None), (200, 20), (3000, 30)])
def test_majorant_is_the_dual_solution(n_rows, rank):
    losses, points, p = problem(n_rows)
    case = sp.MMD(0.05, kernel=GAUSSIAN, rank=rank).worst_case(losses, p, points=points)
    heights = case.majorant(points)
    (function,) = case.majorant.expansions
    norm = distance(GAUSSIAN, function.centres.coordinates, function.coefficients)
    assert np.all(heights >= losses - 1e-7)
    assert p @ heights + 0.05 * function.norm == pytest.approx(case.risk, rel=1e-7)
    assert function.norm == pytest.approx(norm, rel=1e-3)
    assert distance(GAUSSIAN, points, case.probabilities - p) == pytest.approx(0.05, rel=1e-5)


@pytest.mark.parametrize("shortlist", [3000, 100])
def test_working_set_matches_a_conic_solver(monkeypatch, shortlist):
    monkeypatch.setattr(working_set, "_MIN_SHORTLIST", shortlist)
    losses, points, p = problem(3000, n_features=1)
    case = sp.MMD(0.01, kernel=sp.Polynomial(3)).worst_case(losses, p, points=points)
    features = points ** np.arange(4) * np.sqrt([1, 3, 3, 1])
    assert case.risk == pytest.approx(reference.ball_risk(features, 0.01, losses, p), rel=1e-6)


def test_bracket_holds_the_exact_value_and_narrows_with_rank():
    losses, points, p = problem(700, n_features=4)
    exact, coarse, adaptive = (
        sp.MMD(0.02, rank=rank).worst_case(losses, p, points=points) for rank in (700, 20, None)
    )
    assert exact.rank is None
    for case in (coarse, adaptive):
        assert case.bracket[0] - 1e-7 <= exact.risk <= case.bracket[1] + 1e-7
    assert adaptive.stretch <= 1.05 < coarse.stretch


def test_the_tolerance_sets_the_rank():
    losses, points, p = problem(700, n_features=4)
    loose, tight = (
        sp.MMD(0.02, rank_tol=tol).worst_case(losses, p, points=points) for tol in (2, 0.002)
    )
    assert 1.002 < loose.stretch <= 3
    assert tight.stretch <= 1.002
    assert loose.rank < (tight.rank or 700)
    with pytest.raises(sp.InputError, match="Pass one of them"):
        sp.MMD(0.02, rank=50, rank_tol=0.1)


def test_rank_limit_is_never_silent():
    losses, points, p = problem(700, n_features=8)
    with pytest.warns(sp.ShiftproofWarning, match="too coarse.*between.*max_rank"):
        sp.MMD(0.01, max_rank=40).worst_case(losses, p, points=points)


@pytest.mark.parametrize("grouped", [False, True])
def test_blockwise_norm_keeps_the_mix_inside_the_ball(monkeypatch, grouped):
    monkeypatch.setattr(embedding, "NORM_BUDGET", 1)
    monkeypatch.setattr(norms, "NORM_BUDGET", 1)
    monkeypatch.setattr(norms, "_BLOCK_ROWS", 100)
    losses, points, _ = problem(1200, n_features=4)
    groups = np.digitize(points[:, 0], [-1, 0, 1])
    shift = sp.MMD(0.05, kernel=GAUSSIAN, rank=60)
    q = shift.worst_case(
        losses, points=points, sample_group=groups if grouped else None
    ).probabilities
    rows = (q / np.bincount(groups))[groups] if grouped else q
    assert 0.025 < distance(GAUSSIAN, points, rows - 1 / 1200) <= 0.05


def test_extremes_are_the_mean_and_the_worst_point():
    losses, points, p = problem(40)
    assert sp.MMD(0).worst_case(losses, p, points=points).risk == pytest.approx(p @ losses)
    assert sp.MMD(1.5).worst_case(losses, p, points=points).risk == pytest.approx(losses.max())
    assert sp.MMD(0.1).worst_case(np.full(40, 2.0), points=points).risk == pytest.approx(2)
    assert sp.MMD(0.1).worst_case(np.zeros(40), points=points).risk == pytest.approx(0, abs=1e-12)


def test_radii_of_one_kernel_add():
    losses, points, p = problem(40)
    summed = sp.MinkowskiSum("mmd:0.02", "mmd:0.03").worst_case(losses, p, points=points)
    assert summed.risk == pytest.approx(sp.MMD(0.05).worst_case(losses, p, points=points).risk)


def test_similar_groups_trade_mass_more_cheaply():
    groups = np.repeat([0, 1, 2], 50)
    points = np.random.default_rng(0).normal(size=150) + np.array([0, 0.5, 8])[groups]
    near, far = (
        sp.MMD(0.05).worst_case(groups == costly, points=points, sample_group=groups).risk
        for costly in (1, 2)
    )
    assert near > 0.6
    assert 1 / 3 < far < 0.4


def test_labels_make_neighbours_dissimilar():
    case = sp.MMD(0.1).worst_case([0, 1], points=[3, 3], labels=["a", "b"])
    assert case.risk == pytest.approx(0.5 + 0.1 / np.sqrt(2))


@pytest.mark.parametrize("support", ["uniform", "perturbed", "interpolated"])
def test_generated_points_stay_valid(support):
    labels = np.repeat(["left", "right"], 10)
    points = np.random.default_rng(0).uniform(size=20) + 5 * (labels == "right")
    seen = []

    def losses(x, label):
        seen.append((x, label))
        return np.sin(9 * x)

    case = sp.MMD(0.05, support=support, n_support=30).worst_case(
        losses, points=points, labels=labels
    )
    x, label = seen[-1]
    assert case.support.shape == (50, 1)
    assert set(label) == {"left", "right"}
    assert (
        case.risk > sp.MMD(0.05).worst_case(np.sin(9 * points), points=points, labels=labels).risk
    )
    if support == "interpolated":
        assert x[label == "left"].max() < 1 < 5 < x[label == "right"].min()


def test_bound_shift_serves_an_audit():
    losses, points, _ = problem(200)
    groups = encode(np.digitize(points[:, 0], [-1, 0, 1]))
    bound = sp.MMD(0.05).bind(Sample(points, None, groups=groups))
    case = bound.worst_case(groups.means(losses))
    direct = sp.MMD(0.05).worst_case(losses, points=points, sample_group=groups.codes)
    risks = [step.worst_case(groups.means(losses)).risk for step in bound.path(5)]
    assert case.risk == pytest.approx(direct.risk)
    assert bound.geometry.embedding(bound.fitted).norm(
        case.probabilities - bound.shares
    ) == pytest.approx(0.05, rel=1e-5)
    assert [risks[0], risks[-1]] == pytest.approx([losses.mean(), groups.means(losses).max()])


def test_shifts_are_values():
    shift = sp.Intersection(sp.MMD(0.1, support=np.eye(2), domain=(0, 1)), "kl:1")
    assert clone(sp.RobustClassifier(shift=shift)).shift == shift
    assert len({shift, sp.Intersection(list(shift.members)), sp.ConvexHull(*shift.members)}) == 2
    assert str(shift) == "intersection(mmd:0.1, kl:1)"
    assert sp.as_shift("mmd:0.1") == sp.MMD(0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sp.MMD(-1), "radius=-1"),
        (lambda: sp.MMD(0.1, domain=(1, 0)), "low end above"),
        (lambda: sp.MMD(0.1, support="grid"), "perturbed"),
        (lambda: sp.MMD(0.1, support=[1, 2], support_targets=[1]), "one target"),
        (lambda: sp.MMD(0.1).worst_case([1, 2]), "points="),
        (lambda: sp.MMD(0.1).worst_case([1, 2], points=[1, 2, 3]), "3 numbers"),
        (lambda: sp.MMD(0.1, support=[3]).worst_case([1, 2], points=[1, 2]), "function"),
        (lambda: sp.Intersection(), "empty"),
        (lambda: sp.ConvexHull("mmd:0.1", "arks:1"), "Use it alone"),
        (lambda: sp.Intersection("kl:1", "tv:0.1").worst_case(np.arange(3000)), "Use groups"),
        (
            lambda: sp.ConvexHull(sp.MMD(0.1, domain=(0, 1)), "kl:1").worst_case(
                abs, points=[0, 1]
            ),
            "no method for a domain",
        ),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(sp.InputError, match=message):
        call()


def test_rank_saturates_on_many_points_of_one_column():
    points = np.random.default_rng(0).gamma(2, size=6000)
    case = sp.MMD(0.01).worst_case(points, points=points)
    assert case.rank < 125
    assert case.stretch <= 1.05
    assert np.all(case.majorant(points) >= points - 1e-5)


@pytest.mark.parametrize("shift", COMBINATIONS[:7], ids=repr)
def test_signed_losses_whose_worst_case_is_zero(shift):
    losses, points, p = problem(12)
    risk = shift.worst_case(losses, p, points=points).risk
    assert shift.worst_case(losses - risk, p, points=points).risk == pytest.approx(0, abs=1e-7)
