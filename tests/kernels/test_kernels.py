import copy
import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise

import shiftproof as sp
from shiftproof._kernels import norms
from shiftproof._kernels.factors import Nystrom, fourier_basis, gram, gram_product, inner_products
from shiftproof._kernels.points import Points

A, B = np.random.default_rng(0).normal(size=(2, 30, 3))


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (sp.Gaussian(2.0), pairwise.rbf_kernel(A, B, gamma=0.5)),
        (sp.Laplacian(4.0), pairwise.laplacian_kernel(A, B, gamma=0.25)),
        *((sp.Matern(2.0, smoothness=nu), gp.Matern(2.0, nu=nu)(A, B)) for nu in (0.5, 1.5, 2.5)),
        (sp.Linear(), A @ B.T),
        (sp.Polynomial(3, offset=2, scale=0.5), pairwise.polynomial_kernel(A, B, 3, 0.5, 2)),
        (sp.Gaussian(1) + 2 * sp.Linear(), pairwise.rbf_kernel(A, B, gamma=1) + 2 * A @ B.T),
        (sp.Gaussian(1) * sp.Linear(), pairwise.rbf_kernel(A, B, gamma=1) * (A @ B.T)),
    ],
)
def test_values_match_scikit_learn(kernel, expected):
    np.testing.assert_allclose(kernel(A, B), expected, atol=1e-12)
    np.testing.assert_allclose(kernel.diagonal(A), kernel(A).diagonal(), atol=1e-12)
    assert pickle.loads(pickle.dumps(kernel)) == kernel
    assert hash(copy.deepcopy(kernel)) == hash(kernel)


@pytest.mark.parametrize("offset", [1e8, np.repeat([[0], [1e8]], 15, axis=0)])
def test_gaussian_keeps_its_digits_far_from_the_origin(offset):
    far = A + offset
    exact = np.exp(-((far[:, None] - far) ** 2).sum(axis=2))
    np.testing.assert_allclose(sp.Gaussian(1.0)(far), exact, atol=1e-12)


def test_median_heuristic():
    assert sp.Gaussian().fit([0, 1, 2, 4]).bandwidth == 4
    assert sp.Laplacian().fit([0, 1, 2, 4]).bandwidth == 2
    assert sp.Gaussian().fit([0] * 9 + [3]).bandwidth == 9
    assert sp.Gaussian().fit([5, 5]).bandwidth > 0
    assert (sp.Gaussian() * sp.Gaussian(7)).fit([0, 1]) == sp.Gaussian(1) * sp.Gaussian(7)


def test_median_heuristic_counts_weights_as_copies():
    weights = np.random.default_rng(1).integers(4, size=len(A))
    assert sp.Gaussian().fit(A, weights) == sp.Gaussian().fit(np.repeat(A, weights, axis=0))


def test_sparse_rows_are_accepted():
    np.testing.assert_allclose(sp.Gaussian()(sparse.csr_array(A)), sp.Gaussian()(A))


class Doubled(sp.Gaussian):
    def matrix(self, A, B):
        return 2 * super().matrix(A, B)


@pytest.mark.parametrize("n_labels", [1, 3])
@pytest.mark.parametrize(
    "kernel", [sp.Gaussian(1), Doubled(1), sp.Gaussian(1) * sp.Laplacian(2) + 3 * sp.Linear()]
)
def test_blocked_products_match_the_whole_matrix(kernel, n_labels):
    rng = np.random.default_rng(0)
    points = Points(rng.normal(size=(900, 2)), rng.integers(n_labels, size=900))
    measures = rng.normal(size=(900, 4))
    pulled = gram(kernel, points, points) @ measures
    np.testing.assert_allclose(gram_product(kernel, points, points, measures), pulled)
    for form in (measures, sparse.csr_array(measures)):
        np.testing.assert_allclose(inner_products(kernel, points, form), measures.T @ pulled)


@pytest.mark.parametrize("n_heavy", [0, 30, 100])
@pytest.mark.parametrize("n_labels", [1, 3])
def test_the_norm_from_blocks_is_a_close_upper_bound(monkeypatch, n_labels, n_heavy):
    rng = np.random.default_rng(0)
    points = Points(rng.normal(size=(1500, 3)), rng.integers(n_labels, size=1500))
    mass = np.full(1500, -1 / 1500)
    mass[:n_heavy] += 1 / max(n_heavy, 1)
    basis = Nystrom.sample(sp.Gaussian(4), points, 40, rng)
    exact = np.sqrt(mass @ gram(sp.Gaussian(4), points, points) @ mass)
    assert norms.norm_bound(basis, points, mass) == pytest.approx(exact)
    monkeypatch.setattr(norms, "NORM_BUDGET", 1)
    monkeypatch.setattr(norms, "_BLOCK_ROWS", 300)
    assert exact < norms.norm_bound(basis, points, mass) < 2 * exact


def test_low_rank_factor_leaves_a_positive_semidefinite_remainder():
    rng = np.random.default_rng(0)
    points = Points(rng.normal(size=(200, 4)))
    features = Nystrom.sample(sp.Gaussian(4), points, 30, rng).features(points)
    remainder = np.linalg.eigvalsh(sp.Gaussian(4)(points.coordinates) - features @ features.T)
    assert features.shape == (200, 30)
    assert remainder[0] > -1e-10


def test_random_features_average_to_the_gaussian():
    frequencies, phases = fourier_basis(3.0, 3, 40_000, np.random.default_rng(0))
    features = np.sqrt(2 / 40_000) * np.cos(A @ frequencies + phases)
    np.testing.assert_allclose(features @ features.T, sp.Gaussian(3.0)(A), atol=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sp.Gaussian(0), "bandwidth=0"),
        (lambda: sp.Matern(smoothness=1), "smoothness=1"),
        (lambda: -1 * sp.Linear(), "factor=-1"),
        (lambda: sp.Gaussian()([np.nan, 1]), "1 NaN"),
        (lambda: sp.Gaussian()(A, B[:, :2]), "3 numbers"),
        (lambda: sp.mmd(A, B, kernel="rbf"), "Gaussian"),
        (lambda: sp.mmd(A, B, kernel=pairwise.euclidean_distances), "positive definite"),
        (lambda: sp.mmd(A, B, kernel=lambda a, b: 1.0), "each pair"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(sp.InputError, match=message):
        call()
