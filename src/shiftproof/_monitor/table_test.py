"""Whether two tables differ, by how much, and in which columns.

A kernel test takes some changes for small: many categories replaced, a rare value grown, or a
column that has lost its link to the others. Those have tests of their own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import chdtrc
from scipy.stats import hypergeom

from .._kernels.discrepancy import Discrepancy, mmd, pool
from .._kernels.factors import Nystrom
from .._kernels.kernels import Gaussian, Kernel
from .._kernels.two_sample import permutation_tests
from .._typing import Floats, Indices, Mask

_PERMUTATIONS = 999
_TABLE_RANK = 200
_COLUMN_RANK = 32
_NARROW = 0.25  # of the median bandwidth, for changes in how the columns go together
_RADIUS_ROWS = 5000
_FEW_VALUES = 10
_SHUFFLES = 60
# Each of the further tests gets a twentieth of the level, so false alarms hardly grow.
SHARE_OF_LEVEL = 0.05
# Whole numbers may be codes, but count as replaced only if the tables share almost none.
_REPLACED_NUMBERS = 0.8
_LARGE_RATIO = 5
# However large its ratio, a rare value touches few rows.
_MEDIUM = 0.3
_MOST_PILES = 3
_FENCE = 10
_FEWEST_FOR_FENCES = 8


@dataclass(frozen=True)
class Effect:
    """An effect size between 0 and 1, and a p-value that allows for all the comparisons made."""

    effect_size: float
    pvalue: float


@dataclass(frozen=True)
class TableTest:
    """``table`` is for whole rows, and ``columns`` for each alone, the most changed first.

    ``discrepancy`` is the MMD between the tables, with its witness function.
    """

    table: Effect
    columns: dict[str, Effect]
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
    old: Floats,
    new: Floats,
    sources: Sequence[str],
    rng: np.random.Generator,
    units: Indices | None = None,
) -> TableTest:
    """Compare standardised features, of which ``sources`` names each one's column.

    ``units`` has a code for each old row and then each new one.
    """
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
        for test in permutation_tests(kernels, bases, pooled, size, _PERMUTATIONS, rng, units)
    )
    columns = sorted(zip(names, singles, strict=True), key=lambda pair: -pair[1].effect_size)
    # A low rank would understate the radius, so it comes from the exact kernel on fewer rows.
    samples = [rows[rng.permutation(len(rows))[:_RADIUS_ROWS]] for rows in (old, new)]
    exact = mmd(*samples, kernel=whole)
    table = Effect(max(wide.effect_size, narrow.effect_size), min(wide.pvalue, narrow.pvalue))
    return TableTest(table, dict(columns), exact)


def _effect_size(discrepancy: Discrepancy, n_old: int, n_new: int) -> float:
    """The correlation ratio in the kernel's space, for tables of equal size.

    Its square is the share of the rows' variance that knowing their table explains.
    """
    between = max(discrepancy.unbiased_squared, 0.0) / 4
    # The two estimates differ by exactly the sampling variance of the two means.
    within = max(discrepancy.squared - discrepancy.unbiased_squared, 0.0) / (1 / n_old + 1 / n_new)
    return math.sqrt(between / (between + within)) if between > 1e-14 else 0.0


def compare_categories(
    both: pl.DataFrame, n_old: int, level: float, rng: np.random.Generator, units: Indices | None
) -> dict[str, Effect]:
    """The clear changes in each column's values. The first ``n_old`` rows are the old table's."""
    is_new = np.arange(len(both)) >= n_old
    tests = both.width / SHARE_OF_LEVEL
    found = {}
    for column in both.select(pl.exclude(pl.List, pl.Binary)):
        distinct = column.n_unique()
        codes = column.rank("dense").fill_null(0).to_numpy().astype(np.intp)
        rare = codes if distinct <= _FEW_VALUES else _marked_values(column, codes)
        rows = _once_per_unit(rare, units)
        changes = [_odds_ratio(rare[rows], is_new[rows])]
        if column.dtype == pl.String or (column.dtype.is_integer() and distinct > _FEW_VALUES):
            rows = _once_per_unit(codes, units)
            change = _chi_square(codes[rows], is_new[rows], rng)
            if column.dtype == pl.String or change.effect_size >= _REPLACED_NUMBERS:
                changes.append(change)
        if clear := [change for change in changes if change.pvalue * tests <= level]:
            largest = max(clear, key=lambda change: change.effect_size)
            found[column.name] = Effect(largest.effect_size, largest.pvalue * tests)
    return found


def _marked_values(column: pl.Series, codes: Indices) -> Indices:
    """A code each for gaps, outliers and the commonest numbers, such as -999, and 0 for others."""
    marks = np.zeros(len(column), dtype=np.intp)
    if column.dtype.is_numeric():
        if ends := fences(column):
            marks[~column.is_between(*ends).fill_null(True).to_numpy()] = 2
        counts = np.bincount(codes)
        # A pile stands out from the counts of the other values, as the mode of a bell does not.
        piles = np.flatnonzero(counts > _LARGE_RATIO * np.quantile(counts[counts > 0], 0.9))
        for mark, code in enumerate(piles[np.argsort(-counts[piles])[:_MOST_PILES]], start=3):
            marks[codes == code] = mark
    elif column.dtype in (pl.Date, pl.Datetime):
        # Systems write an unknown date as their day zero, or as the last that they have.
        is_real = column.dt.year().is_between(1901, 9998) & (column.dt.epoch("d").abs() > 1)
        marks[~is_real.fill_null(True).to_numpy()] = 2
    marks[column.is_null().to_numpy()] = 1
    return marks


def _once_per_unit(codes: Indices, units: Indices | None) -> Indices:
    """One row for each value that a unit has, since its further rows add little evidence."""
    if units is None:
        return np.arange(len(codes))
    return np.unique(units * (codes.max() + 1) + codes, return_index=True)[1]


def fences(column: pl.Series) -> tuple[float, float] | None:
    """The limits beyond which a number is an outlier, if the column has any."""
    if not column.dtype.is_numeric():
        return None
    # Distinct values, so that a column of mostly zeros has a spread, and a frequent code has none.
    values = np.unique(column.filter(column.is_finite()).to_numpy()).astype(np.float64)
    if len(values) < _FEWEST_FOR_FENCES:
        return None
    low, high = np.quantile(values, [0.1, 0.9], method="nearest")
    reach = _FENCE * (high - low)
    if values[0] < low - reach or values[-1] > high + reach:
        return low - reach, high + reach
    return None


def _chi_square(codes: Indices, is_new: Mask, rng: np.random.Generator) -> Effect:
    """Pearson's test, with its null distribution fitted to shuffles, since cells may be tiny.

    The effect size is Cramér's V beyond chance: 1 if no value that repeats is in both tables.
    """
    sizes = np.maximum(np.bincount(codes), 1)
    share = is_new.mean()

    def statistic(marks: Mask) -> float:
        return float(np.sum(np.bincount(codes, marks - share) ** 2 / sizes) / (share * (1 - share)))

    observed = statistic(is_new)
    null = np.array([statistic(rng.permutation(is_new)) for _ in range(_SHUFFLES)])
    if null.std() <= 1e-9 * len(codes) or observed <= null.mean():
        return Effect(0.0, 1.0)
    # A χ² of few degrees, shifted to the shuffles' mean and twice their variance, is cautious.
    score = (observed - null.mean()) / null.std(ddof=1)
    degrees = min(len(sizes) - 1, 10)
    effect = math.sqrt((observed - null.mean()) / (len(codes) - null.mean()))
    pvalue = float(chdtrc(degrees, degrees + score * math.sqrt(degrees)))
    return Effect(min(effect, 1.0), pvalue)


def _odds_ratio(codes: Indices, is_new: Mask) -> Effect:
    """The value whose odds changed most surely, among those that changed fivefold or more.

    The effect size is the correlation that stands for the lower confidence limit of the ratio.
    """
    new = np.bincount(codes[is_new], minlength=codes.max() + 1)
    old = np.bincount(codes) - new
    present = new + old > 0
    cells = np.array([new, new.sum() - new, old, old.sum() - old])[:, present] + 0.5
    log_ratio = np.abs(np.array([1, -1, -1, 1]) @ np.log(cells))
    pvalues = _fisher_pvalues(new[present], old[present]) * present.sum()
    is_large = log_ratio >= math.log(_LARGE_RATIO)
    if not is_large.any():
        return Effect(0.0, 1.0)
    best = np.flatnonzero(is_large)[pvalues[is_large].argmin()]
    standard_error = np.sqrt((1 / cells[:, best]).sum())
    lower = max(log_ratio[best] - 2 * standard_error, math.log(2))
    cohen_d = lower * math.sqrt(3) / math.pi
    correlation = cohen_d / math.hypot(cohen_d, 2)
    return Effect(min(correlation, _MEDIUM), float(pvalues[best]))


def _fisher_pvalues(new: Indices, old: Indices) -> Floats:
    """Fisher's exact test of each value's counts against all others."""
    null = hypergeom(new.sum() + old.sum(), new + old, new.sum())
    return np.asarray(2 * np.minimum(null.cdf(new), null.sf(new - 1)))
