"""Whether two encoded tables differ, by how much, and in which columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._kernels.discrepancy import Discrepancy, mmd, pool
from .._kernels.factors import Nystrom
from .._kernels.kernels import Gaussian, Kernel
from .._kernels.two_sample import permutation_tests
from .._typing import Floats, Indices

_PERMUTATIONS = 999
_TABLE_RANK = 200
_COLUMN_RANK = 32
_NARROW = 0.25  # of the median bandwidth, for changes in how the columns go together
_RADIUS_ROWS = 5000


@dataclass(frozen=True)
class Effect:
    """An effect size between 0 and 1, and a p-value that allows for all the comparisons made."""

    effect_size: float
    pvalue: float


@dataclass(frozen=True)
class TableTest:
    """``table`` is for whole rows, and ``columns`` for each alone, the most changed first.

    ``radius`` is the MMD between the tables, and ``discrepancy`` holds its witness function.
    """

    table: Effect
    columns: dict[str, Effect]
    radius: float
    discrepancy: Discrepancy

    @property
    def pvalue(self) -> float:
        """For the hypothesis that nothing changed."""
        return min(part.pvalue for part in (self.table, *self.columns.values()))

    def effect_size(self, level: float) -> float:
        """The largest of the table's and those of the columns that changed beyond chance.

        The table's alone would dilute a large change in one column among many.
        """
        changed = (part.effect_size for part in self.columns.values() if part.pvalue <= level)
        return max([self.table.effect_size, *changed])


@dataclass(frozen=True, eq=False)
class _OnFeatures(Kernel):
    """A kernel that sees only some of the features."""

    kernel: Kernel
    features: Indices

    def matrix(self, A: Floats, B: Floats) -> Floats:
        return self.kernel.matrix(A[:, self.features], B[:, self.features])


def compare_tables(
    old: Floats, new: Floats, sources: Sequence[str], rng: np.random.Generator
) -> TableTest:
    """Compare standardised features, of which ``sources`` names each one's column."""
    pooled, size = pool(old, new)
    whole = Gaussian().fit(pooled.coordinates)
    assert whole.bandwidth is not None
    kernels: list[Kernel] = [whole, Gaussian(_NARROW * whole.bandwidth)]
    names = list(dict.fromkeys(sources))
    few = pooled.coordinates[rng.permutation(len(pooled))[:500]]
    for name in names:
        features = np.flatnonzero(np.array(sources) == name)
        kernels.append(_OnFeatures(Gaussian().fit(few[:, features]), features))
    ranks = [_TABLE_RANK] * 2 + [_COLUMN_RANK] * len(names)
    bases = [Nystrom.sample(k, pooled, rank, rng) for k, rank in zip(kernels, ranks, strict=True)]
    wide, narrow, *singles = (
        Effect(_effect_size(test.discrepancy, len(old), len(new)), test.pvalue)
        for test in permutation_tests(kernels, bases, pooled, size, _PERMUTATIONS, rng)
    )
    columns = sorted(zip(names, singles, strict=True), key=lambda pair: -pair[1].effect_size)
    # A low rank would understate the radius, so it comes from the exact kernel on fewer rows.
    samples = [rows[rng.permutation(len(rows))[:_RADIUS_ROWS]] for rows in (old, new)]
    exact = mmd(*samples, kernel=whole)
    table = Effect(max(wide.effect_size, narrow.effect_size), min(wide.pvalue, narrow.pvalue))
    return TableTest(table, dict(columns), exact.distance, exact)


def _effect_size(discrepancy: Discrepancy, n_old: int, n_new: int) -> float:
    """The correlation ratio in the kernel's space, for tables of equal size.

    Its square is the share of the rows' variance that knowing their table explains.
    """
    between = max(discrepancy.unbiased_squared, 0.0) / 4
    # The two estimates differ by exactly the sampling variance of the two means.
    within = max(discrepancy.squared - discrepancy.unbiased_squared, 0.0) / (1 / n_old + 1 / n_new)
    return math.sqrt(between / (between + within)) if between > 1e-14 else 0.0
