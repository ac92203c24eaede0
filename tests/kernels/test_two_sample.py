from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom
from sklearn.metrics.pairwise import rbf_kernel

import shiftproof as sp


def test_worked_example():
    result = sp.mmd([0, 1], [2, 4], kernel=sp.Gaussian(2))
    assert result.squared == pytest.approx(0.994278, abs=1e-6)
    assert result.unbiased_squared == pytest.approx(0.365211, abs=1e-6)
    assert result.witness([0])[0] == pytest.approx(0.737543, abs=1e-6)
    assert sp.mmd([0, 1], [2, 4]).kernel.bandwidth == 4
    assert sp.mmd_radius(100) == pytest.approx(0.344775, abs=1e-6)


@pytest.mark.parametrize("rank", [None, 200])
def test_estimates_match_their_definitions(rank):
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(500, 2)), rng.normal(0.3, size=(400, 2))
    aa, bb, ab = (rbf_kernel(*pair, gamma=0.2) for pair in [(A, A), (B, B), (A, B)])
    unbiased = (aa.sum() - 500) / (500 * 499) + (bb.sum() - 400) / (400 * 399) - 2 * ab.mean()
    options = {"kernel": sp.Gaussian(5), "rank": rank}
    for result in (sp.mmd(A, B, **options), sp.mmd_test(A, B, **options).discrepancy):
        assert result.squared == pytest.approx(aa.mean() + bb.mean() - 2 * ab.mean(), rel=1e-5)
        assert result.unbiased_squared == pytest.approx(unbiased, rel=1e-5)
        difference = result.witness(A).mean() - result.witness(B).mean()
        assert difference == pytest.approx(float(result), rel=1e-5)


def test_the_tolerance_sets_the_rank_and_the_bracket_holds_the_exact_distance():
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(1500, 3)), rng.normal(0.1, size=(1000, 3))
    exact = sp.mmd(A, B)
    assert exact.bracket == (exact.distance, exact.distance)
    loose, tight = (
        sp.mmd_test(A, B, rank_tol=tol, n_permutations=9).discrepancy for tol in (0.1, 1e-4)
    )
    assert loose.rank < 30 < tight.rank < 300
    for result, tol in [(loose, 0.1), (tight, 1e-4)]:
        assert result.bracket[0] < exact.distance <= result.bracket[1] * (1 + 1e-9)
        # The part left out of each sample's mean has a squared norm of about tol at most.
        assert exact.squared - result.squared < tol
    with pytest.raises(sp.InputError, match="Pass one of them"):
        sp.mmd(A, B, rank=5, rank_tol=0.1)


def test_a_tolerance_out_of_reach_is_reported(monkeypatch):
    monkeypatch.setattr("shiftproof._kernels.discrepancy._MAX_RANK", 20)
    A, B = np.random.default_rng(0).normal(size=(2, 1100, 8))
    with pytest.warns(sp.ShiftproofWarning, match="At rank 20.*above rank_tol"):
        sp.mmd_test(A, B, rank_tol=1e-3, n_permutations=9)


def test_users_own_kernel():
    A, B = np.random.default_rng(0).normal(size=(2, 50, 2))
    distance = sp.mmd(A, B, kernel=lambda a, b: a @ b.T).distance
    assert distance == pytest.approx(np.linalg.norm(A.mean(axis=0) - B.mean(axis=0)))


@pytest.mark.parametrize("rank", [None, 5])
@pytest.mark.parametrize("sample", [np.arange(20.0), np.zeros(20)])
def test_identical_samples_do_not_differ(sample, rank):
    result = sp.mmd_test(sample, sample, rank=rank, scales=[0.1, 1])
    assert (result.pvalue, result.statistic) == (1, 0)
    assert not result.discrepancy.witness(sample).any()


def test_pvalue_matches_full_enumeration():
    pooled = np.array([0.0, 0.4, 1.1, 0.9, 1.7, 2.0, 2.6])
    statistics = [
        sp.mmd(pooled[list(rows)], np.delete(pooled, rows), kernel=sp.Gaussian(1)).squared
        for rows in combinations(range(7), 3)
    ]
    exact = np.mean(np.array(statistics) >= statistics[0] - 1e-12)
    result = sp.mmd_test(pooled[:3], pooled[3:], kernel=sp.Gaussian(1), n_permutations=20_000)
    assert result.pvalue == pytest.approx(exact, abs=0.008)


def test_streamed_permutations_have_the_exact_mean():
    # Sorted rows expose any labelling that is uniform only within blocks.
    pooled = np.sort(np.random.default_rng(0).normal(size=9000))
    result = sp.mmd_test(pooled[:3000], pooled[3000:], kernel=sp.Linear(), n_permutations=1500)
    expected = pooled.var(ddof=1) * (1 / 3000 + 1 / 6000)
    assert result.null_distribution.mean() == pytest.approx(expected, rel=0.12)


@pytest.mark.parametrize("options", [{}, {"scales": [0.01, 0.1, 1, 10]}, {"rank": 8}])
def test_false_alarm_rate(options):
    rng, trials = np.random.default_rng(1), 500
    pvalues = [
        sp.mmd_test(*np.split(pooled, [15]), n_permutations=39, random_state=rng, **options).pvalue
        for pooled in rng.normal(size=(trials, 40, 2))
    ]
    low, high = binom.interval(0.999, trials, 0.05)
    assert low <= np.sum(np.array(pvalues) <= 0.05) <= high


def test_narrow_bandwidths_find_what_the_median_misses():
    rng = np.random.default_rng(0)
    centres = 20 * rng.integers(5, size=(2, 300))
    A, B = centres[0] + rng.normal(size=300), centres[1] + rng.choice([-1, 1], size=300)
    assert sp.mmd_test(A, B).pvalue > 0.05
    assert sp.mmd_test(A, B, scales=[1e-4, 1e-2, 1]).pvalue < 0.01


def test_radius_covers_the_population():
    rng = np.random.default_rng(0)
    population = rng.normal(size=400)
    distances = [
        sp.mmd(rng.choice(population, 20), population, kernel=sp.Gaussian(0.01)).distance
        for _ in range(100)
    ]
    assert sp.mmd_radius(20) / 4 < np.quantile(distances, 0.95) < sp.mmd_radius(20)


def test_frames_with_other_columns_are_refused():
    frame = pl.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    with pytest.raises(sp.InputError, match="same order"):
        sp.mmd_test(frame, frame.select("b", "a"))


@pytest.mark.parametrize("rank", [None, 5])
def test_a_linear_kernel_sees_a_shift_beside_a_large_offset(rank):
    A = np.random.default_rng(0).normal(size=(60, 2)) + 1e9
    result = sp.mmd(A + np.array([3, 4]), A, kernel=sp.Linear(), rank=rank)
    assert result.distance == pytest.approx(5)
    assert result.witness([[1, 0], [0, 1]]) == pytest.approx([0.6, 0.8])
    assert sp.mmd_test(A + 1, A, kernel=sp.Linear(), rank=rank, n_permutations=99).pvalue == 0.01
