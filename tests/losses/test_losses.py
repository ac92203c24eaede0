import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from shiftproof._losses import make_loss

LOSSES = [
    *(make_loss(name, n_classes=count) for name in ("log_loss", "hinge") for count in (2, 4)),
    *(make_loss(name, quantile=0.8) for name in ("squared_error", "absolute_error", "quantile")),
    make_loss("huber", epsilon=0.3),
]
every_loss = pytest.mark.parametrize("loss", LOSSES, ids=repr)


def rows(loss):
    rng = np.random.default_rng(0)
    y = rng.integers(max(2, loss.n_scores), size=40) if loss.for_classes else rng.normal(size=40)
    return rng.normal(size=(loss.n_scores, 40)), y


@every_loss
def test_derivatives_match_finite_differences(loss):
    scores, y = rows(loss)
    move = np.random.default_rng(1).normal(size=scores.shape)
    here, up, down = (loss.expand(scores + step * move, y, 0.2) for step in (0, 1e-6, -1e-6))
    assert_allclose((up.value - down.value) / 2e-6, (here.gradient * move).sum(axis=0), atol=1e-7)
    bend = here.curvature * move
    if loss.n_scores > 1:
        bend -= here.curvature * bend.sum(axis=0) / here.curvature.sum(axis=0)
    assert_allclose((up.gradient - down.gradient) / 2e-6, bend, atol=1e-5)


@pytest.mark.parametrize("loss", [loss for loss in LOSSES if not loss.smooth], ids=repr)
def test_smoothing_brackets_the_loss_and_vanishes(loss):
    scores, y = rows(loss)
    exact, warm = loss.value(scores, y), loss.expand(scores, y, 0.5)
    assert (warm.value - warm.slack <= exact + 1e-12).all()
    assert (exact <= warm.value + 1e-12).all()
    assert_allclose(loss.expand(scores, y, 1e-9).value, exact, atol=1e-8)
    if (pieces := loss.pieces(y)) is not None:
        assert_allclose(((pieces.slopes * scores).sum(axis=1) + pieces.offsets).max(axis=0), exact)


@every_loss
def test_huge_scores_stay_finite(loss):
    scores, y = rows(loss)
    assert all(np.isfinite(part).all() for part in loss.expand(1e12 * scores, y, 1e-6)[:3])


def test_names_mean_what_they_do_in_scikit_learn():
    hinge, pinball = make_loss("hinge", n_classes=4), make_loss("quantile", quantile=0.8)
    scores, y = rows(hinge)
    assert hinge.value(scores, y).mean() == pytest.approx(metrics.hinge_loss(y, scores.T))
    scores, y = rows(pinball)
    expected = metrics.mean_pinball_loss(y, scores[0], alpha=0.8)
    assert pinball.value(scores, y).mean() == pytest.approx(expected)
