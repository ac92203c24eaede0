"""Changes of category that a kernel test takes for small: many replaced, or a rare one grown."""

import math

import numpy as np
import polars as pl
from scipy.special import chdtrc
from scipy.stats import hypergeom

from .._typing import Floats, Indices, Mask
from .table_test import Effect

_FEW_VALUES = 10
_SHUFFLES = 60
# Each of the two tests gets a twentieth of the level, so the chance of a false alarm hardly rises.
_SHARE_OF_LEVEL = 0.05
# Whole numbers may be codes, but count as replaced only if the tables share almost none.
_REPLACED_NUMBERS = 0.8
_LARGE_RATIO = 5
# However large its ratio, a rare value touches few rows.
_MEDIUM = 0.3


def compare_categories(
    both: pl.DataFrame, n_old: int, level: float, rng: np.random.Generator
) -> dict[str, Effect]:
    """The clear changes in each column's values. The first ``n_old`` rows are the old table's."""
    is_new = np.arange(len(both)) >= n_old
    tests = both.width / _SHARE_OF_LEVEL
    found = {}
    for column in both.select(pl.exclude(pl.List, pl.Binary)):
        distinct = column.n_unique()
        codes = column.rank("dense").fill_null(0).to_numpy().astype(np.intp)
        rare = codes if distinct <= _FEW_VALUES else 1 * column.is_null().to_numpy()
        changes = [_odds_ratio(rare, is_new)]
        if column.dtype == pl.String or (column.dtype.is_integer() and distinct > _FEW_VALUES):
            change = _chi_square(codes, is_new, rng)
            if column.dtype == pl.String or change.effect_size >= _REPLACED_NUMBERS:
                changes.append(change)
        if clear := [change for change in changes if change.pvalue * tests <= level]:
            largest = max(clear, key=lambda change: change.effect_size)
            found[column.name] = Effect(largest.effect_size, largest.pvalue * tests)
    return found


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
