import numpy as np
import pytest
from scipy import sparse

import shiftproof as sp
from shiftproof._losses import make_loss
from tests.conic_kernels import (
    COMBINATIONS,
    GAUSSIAN,
    ROUGH,
    SMOOTH,
    estimator,
    linear_optimum,
    make_data,
)

pytestmark = pytest.mark.filterwarnings("ignore::shiftproof.ConcentrationWarning")

LOSSES = [
    *((loss, n_classes) for loss in ("log_loss", "hinge") for n_classes in (2, 3)),
    *((loss, 2) for loss in ("squared_error", "absolute_error", "huber", "quantile")),
]


def bands(X, count=6):
    return np.argsort(np.argsort(X[:, 1])) * count // len(X)


@pytest.mark.parametrize(("loss", "n_classes"), LOSSES)
@pytest.mark.parametrize("by", ["sample", "group"])
def test_every_loss_matches_a_conic_solver(loss, n_classes, by):
    X, y = make_data(loss, 90, n_classes=n_classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    shape = {"quantile": 0.8} if loss == "quantile" else {}
    options = {"shift": SMOOTH, "alpha": 1e-3, **shape}
    model = estimator(loss, by=by, **options).fit(X, y, weights, sample_group=bands(X))
    groups = bands(X) if by == "group" else None
    expected = linear_optimum(X, y, loss=loss, groups=groups, weights=weights, **options)
    dual = model.worst_case_probabilities_ @ model.group_losses_ + 5e-4 * np.sum(model.coef_**2)
    assert model.objective_ == pytest.approx(expected, rel=1e-6)
    assert dual == pytest.approx(expected, rel=1e-6)

    scores = X @ np.atleast_2d(model.coef_).T + model.intercept_
    classes = len(model.classes_) if hasattr(model, "classes_") else None
    losses, heights = (
        make_loss(loss, n_classes=classes, **shape).value(scores.T, y),
        model.majorant_(X, y),
    )
    assert np.all(
        np.bincount(np.arange(90) if groups is None else groups, weights * (heights - losses))
        > -1e-6
    )


@pytest.mark.parametrize("shift", COMBINATIONS[1:], ids=repr)
@pytest.mark.parametrize(("loss", "by"), [("log_loss", "sample"), ("absolute_error", "group")])
def test_every_combination_matches_a_conic_solver(shift, loss, by):
    X, y = make_data(loss, 60)
    model = estimator(loss, shift=shift, by=by, alpha=1e-3).fit(X, y, sample_group=bands(X))
    groups = bands(X) if by == "group" else None
    expected = linear_optimum(X, y, shift=shift, loss=loss, alpha=1e-3, groups=groups)
    assert model.objective_ == pytest.approx(expected, rel=1e-6)
    assert model.bracket_[0] == pytest.approx(model.bracket_[1], rel=1e-5)


def test_kernel_is_exact_at_300_rows():
    X, y = make_data("hinge", 300)
    model = sp.RobustClassifier(shift=ROUGH, loss="hinge").fit(X, y)
    expected = linear_optimum(X, y, shift=ROUGH, loss="hinge", alpha=1e-4)
    assert (model.rank_, model.objective_) == (None, pytest.approx(expected, rel=1e-6))


def test_many_rows_give_what_the_general_method_gives():
    # A ball in an intersection with every mix is the same set, solved without a working set.
    X, y = make_data("log_loss", 4000)
    ball = sp.MMD(0.02, kernel=GAUSSIAN, rank=30)
    fits = [sp.RobustClassifier(shift=s).fit(X, y) for s in (ball, sp.Intersection(ball, "worst"))]
    assert fits[0].objective_ == pytest.approx(fits[1].objective_, rel=1e-6)


def test_rank_grows_out_of_a_false_collapse():
    X, y = make_data("log_loss", 600, n_features=12)
    with pytest.warns(sp.CollapseWarning):
        sp.RobustClassifier(shift=sp.MMD(0.01, rank=8)).fit(X, y)
    model = sp.RobustClassifier(shift="mmd:0.01").fit(X, y)
    assert model.objective_ < 0.5
    assert model.stretch_ <= 1.05


def test_large_radius_warns_of_collapse():
    X, y = make_data("log_loss", 100)
    with pytest.warns(sp.CollapseWarning):
        model = sp.RobustClassifier(shift="mmd:1").fit(X, y)
    assert model.objective_ == pytest.approx(np.log(2))


def test_radius_zero_is_the_plain_fit():
    X, y = make_data("squared_error", 50)
    fits = [
        sp.RobustRegressor(shift=s).fit(X, y) for s in ("kl:0", "mmd:0", "arks:0", "wasserstein:0")
    ]
    for fit in fits[1:]:
        np.testing.assert_allclose(fit.coef_, fits[0].coef_)


@pytest.mark.parametrize("shift", ["mmd:0.02", "wasserstein:0.1", "arks:0.3"])
@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_weights_count_as_copies_and_sparse_as_dense(shift, loss):
    X, y = make_data(loss, 40)
    weights = np.random.default_rng(0).integers(4, size=40)
    weighted = estimator(loss, shift=shift, tol=1e-9).fit(sparse.csr_array(X), y, weights)
    copies = estimator(loss, shift=shift, tol=1e-9).fit(
        X.repeat(weights, axis=0), y.repeat(weights)
    )
    assert weighted.objective_ == pytest.approx(copies.objective_, rel=1e-7)
    np.testing.assert_allclose(weighted.coef_, copies.coef_, atol=1e-3)


@pytest.mark.parametrize("shift", ["mmd:0.01", "wasserstein:0.1", "arks:0.3"])
@pytest.mark.parametrize("loss", ["log_loss", "huber", "squared_error"])
def test_awkward_columns_converge(shift, loss):
    X, y = make_data(loss, 80)
    awkward = np.column_stack([X[:, 0] * 1e6, X[:, 1] + 1e6, X[:, 1], np.ones(80)])
    y = y if loss == "log_loss" else 1e4 * y
    model = estimator(loss, shift=shift, alpha=0).fit(awkward, y)
    assert model.optimality_gap_ <= 1e-6 * model.objective_
    dropped = estimator(loss, shift=shift, alpha=0).fit(awkward[:, :3] - [0, 1e6, 0], y)
    assert model.objective_ == pytest.approx(dropped.objective_, rel=1e-5)


@pytest.mark.parametrize("shift", ["mmd:0.01", "wasserstein:0.1", "arks:0.3"])
def test_no_intercept(shift):
    X, y = make_data("squared_error", 50)
    model = sp.RobustRegressor(shift=shift, fit_intercept=False).fit(X + 1, y)
    assert model.intercept_ == 0
    np.testing.assert_allclose(model.group_losses_, (model.predict(X + 1) - y) ** 2)


def test_given_support_acts_as_rows_of_no_weight():
    X, y = make_data("hinge", 50)
    extra, extra_y = X[:10] * 2, y[:10]
    names = np.array(["no", "yes"])
    shift = sp.MMD(0.05, kernel=GAUSSIAN, support=extra, support_targets=names[extra_y])
    model = sp.RobustClassifier(shift=shift, loss="hinge").fit(X, names[y])
    expected = linear_optimum(
        np.vstack([X, extra]),
        np.append(y, extra_y),
        shift=shift,
        loss="hinge",
        alpha=1e-4,
        weights=np.repeat([1.0, 0.0], [50, 10]),
    )
    assert model.objective_ == pytest.approx(expected, rel=1e-6)
    assert model.support_.shape == (60, 2)


def test_majorant_covers_the_whole_domain():
    X, y = make_data("log_loss", 40)
    model = sp.RobustClassifier(shift=sp.MMD(0.02, domain=(-5, 5))).fit(X[:, :1], y)
    grid = np.linspace(-5, 5, 2001)[:, None]
    for label in (0, 1):
        losses = -model.predict_log_proba(grid)[:, label]
        assert np.all(model.majorant_(grid, np.full(len(grid), label)) > losses - 1e-5)


def test_groups_take_no_support():
    X, y = make_data("log_loss", 40)
    with pytest.raises(sp.InputError, match="by='sample'"):
        sp.RobustClassifier(shift=sp.MMD(0.1, support="uniform"), by="class").fit(X, y)


def test_tradeoff_finds_a_usable_radius():
    X, y = make_data("log_loss", 120)
    result = sp.tradeoff(sp.RobustClassifier(shift="mmd:0.01"), X, y, radii=[0, 0.01, 1], cv=3)
    assert result.to_dict()["best"] == "mmd:0.01"


def test_saved_model_keeps_its_shift_and_no_rows(tmp_path):
    X, y = make_data("squared_error", 40)
    ball = sp.MMD(
        0.02, kernel=sp.Matern() + 0.5 * sp.Linear(), support=X[:3] + 1, support_targets=y[:3]
    )
    model = sp.RobustRegressor(shift=sp.ConvexHull(ball, "kl:0.1")).fit(X, y)
    sp.save(model, tmp_path / "model")
    loaded = sp.load(tmp_path / "model")
    assert (loaded.shift, loaded.fitted_shift_) == (model.shift, model.fitted_shift_)
    assert not hasattr(loaded, "support_")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("radius", [0.1, 2])
def test_hull_over_two_classes_cools_its_idle_member(radius):
    X, noise = make_data("log_loss", 45)
    y = 1 * (X[:, 0] + 2 * noise > 1.5)
    shift = sp.ConvexHull(sp.MMD(0.1, kernel=GAUSSIAN), sp.KL(radius))
    model = sp.RobustClassifier(shift=shift, by="class").fit(X, y)
    expected = linear_optimum(X, y, shift=shift, loss="log_loss", alpha=1e-4, groups=y)
    assert model.objective_ == pytest.approx(expected, rel=1e-6)
