"""The permutation test of whether two samples share a distribution."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._errors import InputError
from .._typing import Floats, Indices
from .._validation import check_count, check_number
from .discrepancy import (
    Discrepancy,
    centred,
    choose_bases,
    exact_discrepancy,
    low_rank_discrepancy,
    pool,
)
from .factors import Nystrom, gram_product
from .kernels import Kernel, Radial, as_kernel
from .points import Points, as_generator

_MAX_EXACT_ROWS = 2000
_BLOCK_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class TwoSampleTest:
    """The outcome of :func:`mmd_test`.

    Attributes
    ----------
    statistic : float
        The biased estimate of MMD² under the kernel that saw the clearest difference.
    pvalue : float
        The chance of so large a difference between samples of one distribution, allowing for
        the choice among kernels.
    discrepancy : Discrepancy
        That kernel's estimates and witness function.
    null_distribution : ndarray
        Its statistic after each permutation.
    """

    statistic: float
    pvalue: float
    discrepancy: Discrepancy
    null_distribution: Floats = field(repr=False)


def mmd_test(
    A: Any,
    B: Any,
    *,
    kernel: Any = None,
    scales: Sequence[float] | None = None,
    n_permutations: int = 999,
    rank: int | None = None,
    rank_tol: float | None = None,
    random_state: Any = 0,
) -> TwoSampleTest:
    """Test whether two samples of independent rows come from one distribution.

    The level is exact at any size, rank and number of kernels, because bandwidths, landmarks and
    the choice among kernels treat the true labelling and its permutations alike. With many rows
    the test detects differences too small to matter, so read ``discrepancy`` as well.

    Parameters
    ----------
    A, B : array-like of shape (rows, columns) or (rows,)
        The samples. Put the columns on a common scale first.
    kernel : Kernel, callable or list of them, optional
        By default Gaussian, with the median heuristic on the pooled sample. Several kernels are
        tested together, by the largest of their standardised statistics.
    scales : sequence of float, optional
        Test each kernel at these multiples of its bandwidth, such as ``(0.01, 0.1, 1)``. Narrow
        kernels see fine differences that the median misses.
    n_permutations : int, default 999
        The smallest possible p-value is 1/(n_permutations + 1).
    rank, rank_tol
        As for `mmd`, but by default the kernel is exact only up to 2,000 rows in all.
    random_state : int or None, default 0
        Seeds the permutations and the approximation.

    Returns
    -------
    TwoSampleTest
        With ``pvalue``, ``statistic``, ``discrepancy`` and ``null_distribution``.

    Examples
    --------
    >>> import numpy as np, shiftproof as sp
    >>> rng = np.random.default_rng(0)
    >>> sp.mmd_test(rng.normal(size=200), rng.normal(1, size=200)).pvalue
    0.001
    """
    pooled, size = pool(A, B)
    kernels = _fit_kernels(kernel, scales, pooled)
    count = check_count(n_permutations, "n_permutations")
    rng = as_generator(random_state)
    pooled = centred(pooled, kernels)
    bases = choose_bases(kernels, pooled, rank, rank_tol, _MAX_EXACT_ROWS, rng)
    tests = permutation_tests(kernels, bases, pooled, size, count, rng)
    return min(tests, key=lambda test: (test.pvalue, -_z_score(test)))


def permutation_tests(
    kernels: list[Kernel],
    bases: list[Nystrom] | None,
    pooled: Points,
    size: int,
    count: int,
    rng: np.random.Generator,
    units: Indices | None = None,
) -> list[TwoSampleTest]:
    """One test per kernel of the first ``size`` rows against the rest, exact without ``bases``.

    Each is judged against the largest standardised statistic of every permutation (Westfall and
    Young's maxT), so the smallest p-value is itself a valid one. With ``bases``, rows that share
    a code in ``units`` change sides together. No unit may be in both samples.
    """
    if bases is None:
        assert units is None
        statistics, estimates = _permute_exact(kernels, pooled, size, count, rng)
    else:
        statistics, estimates = _permute_low_rank(bases, pooled, size, count, rng, units)
    # Rounding must neither break a tie nor pass for a difference.
    typical = pooled.coordinates[:: len(pooled) // 256 + 1]
    kernel_sizes = np.array([[each.diagonal(typical).mean()] for each in kernels])
    noise = 1e-13 * kernel_sizes + 1e-300
    spread = np.maximum(statistics.std(axis=1, keepdims=True), noise)
    scores = (statistics - statistics.mean(axis=1, keepdims=True)) / spread
    pvalues = np.mean(scores.max(axis=0) >= scores[:, :1] - noise / spread, axis=1)
    return [
        TwoSampleTest(estimate.squared, float(pvalue), estimate, permuted[1:])
        for estimate, pvalue, permuted in zip(estimates, pvalues, statistics, strict=True)
    ]


def _z_score(test: TwoSampleTest) -> float:
    """The statistic, standardised by its null distribution. It breaks ties between p-values."""
    null = test.null_distribution
    return float((test.statistic - null.mean()) / (null.std() + 1e-100))


def _fit_kernels(kernel: Any, scales: Sequence[float] | None, pooled: Points) -> list[Kernel]:
    given = kernel if isinstance(kernel, list | tuple) else [kernel]
    if not given:
        raise InputError("kernel is an empty list. Pass at least one kernel.")
    kernels = [as_kernel(each).fit(pooled.coordinates) for each in given]
    if scales is None:
        return kernels
    if np.ndim(scales) != 1 or len(scales) == 0:
        raise InputError(f"scales={scales!r} is not valid. Pass a list such as [0.01, 0.1, 1].")
    factors = [check_number(scale, "scales", exclusive=True) for scale in scales]
    scaled: list[Kernel] = []
    for each in kernels:
        if not isinstance(each, Radial) or each.bandwidth is None:
            raise InputError(f"scales needs a bandwidth, which {each} lacks. Pass kernel=[...].")
        scaled += [replace(each, bandwidth=each.bandwidth * factor) for factor in factors]
    return scaled


def _labellings(
    total: int, size: int, count: int, rng: np.random.Generator
) -> Iterator[tuple[slice, Floats]]:
    """Blocks of rows, each with indicators of the first sample: the true one, then ``count`` more.

    Drawing first how many of each block belong to the first sample gives uniform permutations
    without ever holding one whole.
    """
    step = min(max(_BLOCK_CELLS // count, 256), 4096)
    starts = np.arange(0, total, step)
    lengths = np.minimum(step, total - starts)
    drawn = rng.multivariate_hypergeometric(lengths, size, size=count)
    for start, length, ones in zip(starts, lengths, drawn.T, strict=True):
        counts = np.append(size - start, ones)
        first = (np.arange(length) < counts[:, None]).astype(np.float64)
        rng.permuted(first[1:], axis=1, out=first[1:])
        yield slice(start, start + length), first


def _unit_labellings(
    units: Indices, size: int, count: int, rng: np.random.Generator
) -> Iterator[tuple[slice, Floats]]:
    """Like `_labellings`, where whole units are dealt to the samples."""
    distinct, codes = np.unique(units, return_inverse=True)
    first = np.tile(np.isin(distinct, units[:size]), (count + 1, 1))
    rng.permuted(first[1:], axis=1, out=first[1:])
    step = _BLOCK_CELLS // count
    for start in range(0, len(units), step):
        rows = slice(start, start + step)
        yield rows, first[:, codes[rows]].astype(np.float64)


def _permute_exact(
    kernels: list[Kernel], pooled: Points, size: int, count: int, rng: np.random.Generator
) -> tuple[Floats, list[Discrepancy]]:
    """Each kernel's statistic under every labelling, the true one first, and its discrepancy."""
    first = np.hstack([block for _, block in _labellings(len(pooled), size, count, rng)]).T
    signed = first / size - (1 - first) / (len(pooled) - size)
    statistics = [
        np.einsum("ij,ij->j", signed, gram_product(kernel, pooled, pooled, signed))
        for kernel in kernels
    ]
    return np.array(statistics), [exact_discrepancy(kernel, pooled, size) for kernel in kernels]


def _permute_low_rank(
    bases: list[Nystrom],
    pooled: Points,
    size: int,
    count: int,
    rng: np.random.Generator,
    units: Indices | None,
) -> tuple[Floats, list[Discrepancy]]:
    """Like `_permute_exact`, from sums of low-rank features in one pass over the rows."""
    firsts = [np.zeros((count + 1, basis.rank)) for basis in bases]
    totals = [np.zeros(basis.rank) for basis in bases]
    norms = np.zeros((len(bases), 2))
    sizes = np.zeros((count + 1, 1))
    labellings = _labellings(len(pooled), size, count, rng)
    for rows, first in labellings if units is None else _unit_labellings(units, size, count, rng):
        sizes += first.sum(axis=1, keepdims=True)
        for k, basis in enumerate(bases):
            features = basis.design(pooled.coordinates[rows])
            firsts[k] += first @ features
            totals[k] += features.sum(axis=0)
            norms[k] += np.array([first[0], 1 - first[0]]) @ np.vecdot(features, features)
    statistics = []
    estimates = []
    for basis, sums, total, norm in zip(bases, firsts, totals, norms, strict=True):
        gaps = sums / sizes - (total - sums) / (len(pooled) - sizes)
        statistics.append(np.square(gaps).sum(axis=1))
        both = np.array([sums[0], total - sums[0]])
        estimates.append(low_rank_discrepancy(basis, both, norm, pooled, size))
    return np.array(statistics), estimates
