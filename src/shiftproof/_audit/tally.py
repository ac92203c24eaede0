"""Additive sums per group and class: all that an audit needs to know of the rows.

Tallies of separate partitions merge into the tally of the whole.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._data.arrays import slices
from .._data.groups import Groups, label_array, positions
from .._data.labels import sorted_union
from .._errors import InputError
from .._losses.measure import Measure
from .._typing import Floats, Indices, Labels
from .outcomes import Outcomes

# Rows are summed in blocks whose temporaries stay in the processor's cache.
_BLOCK = 1 << 16


class Sums(NamedTuple):
    """Sums over the rows of each cell, for weights w and losses ℓ."""

    rows: Floats
    w: Floats
    wl: Floats
    wll: Floats
    ww: Floats
    wwl: Floats
    wwll: Floats
    baseline: Floats  # w times the loss of a regression's constant prediction
    correct: Floats  # w where the label is right
    predicted: Floats  # w of the group's rows that are *predicted* to be in the cell's class


class DesignEffects(NamedTuple):
    """For each cell, the factors by which units raise the variance of its risk and its share."""

    risk: Floats
    share: Floats


@dataclass(frozen=True)
class LossAtoms:
    """The distribution of the loss over rows: distinct values, their weight and squared weight."""

    values: Floats
    w: Floats
    ww: Floats

    @classmethod
    def of(cls, values: Floats, w: Floats | None = None, ww: Floats | None = None) -> "LossAtoms":
        """Pool equal values."""
        if w is None:
            distinct, counts = np.unique(values, return_counts=True)
            return cls(distinct, counts.astype(np.float64), counts.astype(np.float64))
        distinct, codes = np.unique(values, return_inverse=True)
        w, ww = (_count(codes, x, len(distinct)) for x in (w, w * w if ww is None else ww))
        return cls(distinct[w > 0], w[w > 0], ww[w > 0])

    @property
    def shares(self) -> Floats:
        """The probability of each value."""
        return self.w / float(self.w.sum())

    def coarsened(self, size: int) -> "LossAtoms":
        """At most about ``size`` atoms with the same mean. The largest losses stay apart."""
        if len(self.values) <= size:
            return self
        by_rank = len(self.values) - np.geomspace(1, len(self.values), size // 2).astype(np.intp)
        by_value = self.values.searchsorted(np.linspace(self.values[0], self.values[-1], size // 2))
        starts = np.unique(np.r_[0, by_rank, by_value])
        wl, w, ww = (np.add.reduceat(x, starts) for x in (self.w * self.values, self.w, self.ww))
        return LossAtoms(wl / w, w, ww)


@dataclass(frozen=True)
class Tally:
    """The fields of `Sums`, stacked in ``table`` with shape (fields, groups, classes).

    Without groups or classes that axis has length 1. ``constant`` is the prediction behind the
    baseline. ``atoms`` and ``baseline_atoms`` are kept only for an audit by sample.
    ``design_effects`` has an entry for each way to pool the cells, if rows come in units.
    """

    measure: Measure
    groups: Labels | None
    classes: Labels | None
    table: Floats
    lowest: float = 0.0
    highest: float = 1.0
    constant: float | None = None
    atoms: LossAtoms | None = None
    baseline_atoms: LossAtoms | None = None
    design_effects: dict[str, DesignEffects] | None = None

    def design_effect(self, by: str) -> DesignEffects:
        """The design effects of the cells of `cells_of`, which are 1 for independent rows."""
        if self.design_effects is None:
            return DesignEffects(np.ones(1), np.ones(1))
        return self.design_effects.get(by, self.design_effects["all"])

    @property
    def sums(self) -> Sums:
        """The sums by name, each of shape (groups, classes)."""
        return Sums(*self.table)


def tally_rows(
    outcomes: Outcomes,
    groups: Groups | None = None,
    weights: Floats | None = None,
    *,
    per_row: bool = False,
    constant: float | None = None,
    counts: Floats | None = None,
) -> Tally:
    """Sum the rows of one partition.

    ``per_row`` also keeps the distribution of the losses, which ``by="sample"`` needs.
    ``constant`` is the prediction of the regression to compare with. Each row stands for
    ``counts`` independent rows: a half, say, if validation predicted it twice.
    """
    n_classes = 1 if outcomes.classes is None else len(outcomes.classes)
    n_cells = n_classes * (1 if groups is None else len(groups))
    plain = weights is None and counts is None
    if plain and outcomes.values is None and n_cells * n_classes <= outcomes.n_rows:
        outcomes, groups, counts = _distinct_rows(outcomes, groups, n_classes)
    if outcomes.target is None or outcomes.measure.is_given:
        constant = None

    losses = outcomes.losses
    table = np.zeros((len(Sums._fields), n_cells))
    sums = Sums(*table)
    lowest = np.inf
    highest = -np.inf
    for rows in _blocks(outcomes.n_rows, n_cells):
        group = 0 if groups is None else groups.codes[rows]
        loss = losses[rows]
        cell = np.broadcast_to(group, loss.shape)
        if outcomes.true is not None:
            cell = cell * n_classes + outcomes.true[rows]
        count, weight = (None if x is None else x[rows] for x in (counts, weights))
        w = times(count, weight)
        _add_powers((sums.w, sums.wl, sums.wll), cell, w, loss)
        if weight is not None:
            _add_powers((sums.ww, sums.wwl, sums.wwll), cell, times(w, weight), loss)
            sums.rows[:] += _count(cell, times(count, np.sign(weight)), n_cells)
            loss = loss[weight > 0]
        lowest = loss.min(initial=lowest)
        highest = loss.max(initial=highest)
        if outcomes.true is not None and outcomes.predicted is not None:
            guess = outcomes.predicted[rows]
            sums.correct[:] += _count(cell, times(w, 1.0 * (guess == outcomes.true[rows])), n_cells)
            sums.predicted[:] += _count(group * n_classes + guess, w, n_cells)
        if constant is not None and outcomes.target is not None:
            missed = outcomes.measure.judge(np.full(len(cell), constant), outcomes.target[rows])
            sums.baseline[:] += _count(cell, times(w, missed), n_cells)
    if not np.isfinite(table).all():
        raise InputError(f"Losses of up to {highest:.3g} overflow. Check or rescale the values.")
    if weights is None:
        sums.rows[:] = sums.w
        sums.ww[:] = sums.w
        sums.wwl[:] = sums.wl
        sums.wwll[:] = sums.wll

    atoms = baseline_atoms = None
    if per_row:
        w = times(counts, weights)
        atoms = LossAtoms.of(losses, w, times(w, weights))
        if constant is not None and outcomes.target is not None:
            missed = outcomes.measure.judge(np.full(len(losses), constant), outcomes.target)
            baseline_atoms = LossAtoms.of(missed, w)
    return Tally(
        outcomes.measure,
        None if groups is None else groups.labels,
        outcomes.classes,
        table.reshape(len(table), -1, n_classes),
        float(lowest),
        float(highest),
        constant,
        atoms,
        baseline_atoms,
    )


def merge(parts: list[Tally]) -> Tally:
    """The tally of all rows, from those of partitions that may each lack groups or classes."""
    if len({(t.measure, t.constant, t.groups is None, t.classes is None) for t in parts}) != 1:
        raise InputError("Only tallies of one loss and one kind of grouping can be merged.")
    groups, rows = _common_axis([part.groups for part in parts])
    classes, columns = _common_axis([part.classes for part in parts])
    shape = (1 if axis is None else len(axis) for axis in (groups, classes))
    table = np.zeros((len(Sums._fields), *shape))
    for part, row, column in zip(parts, rows, columns, strict=True):
        table[:, row[:, None], column] += part.table
    return Tally(
        parts[0].measure,
        groups,
        classes,
        table,
        min(part.lowest for part in parts),
        max(part.highest for part in parts),
        parts[0].constant,
        _merge_atoms([part.atoms for part in parts]),
        _merge_atoms([part.baseline_atoms for part in parts]),
    )


@dataclass(frozen=True)
class Cells:
    """The non-empty cells that shift together, and the class of each if they are by class."""

    by: str
    labels: Labels
    sums: Sums
    classes: Indices | None
    kept: Indices

    @property
    def shares(self) -> Floats:
        """The observed mix."""
        return self.sums.w / float(self.sums.w.sum())

    @property
    def risks(self) -> Floats:
        """The mean losses."""
        return self.sums.wl / self.sums.w

    def pool(self, totals: Floats) -> Floats:
        """Add up another table of shape (groups, classes) by cell."""
        return _pool(totals, self.by).ravel()[self.kept]


def cells_of(tally: Tally, by: str) -> Cells:
    """Pool a tally by "group", "class" or "group_and_class". Anything else pools all rows."""
    table = _pool(tally.table, by)
    kept = np.flatnonzero(Sums(*table).w > 0)
    rows, columns = np.divmod(kept, table.shape[2])
    axes = [("group", tally.groups, rows), ("class", tally.classes, columns)]
    parts = [labels[index] for name, labels, index in axes if name in by and labels is not None]
    if len(parts) == 2:
        pairs = zip(parts[0].tolist(), parts[1].tolist(), strict=True)
        parts = [label_array([(*g, k) if isinstance(g, tuple) else (g, k) for g, k in pairs])]
    labels = parts[0] if parts else label_array(["all rows"])
    sums = Sums(*table.reshape(len(table), -1)[:, kept])
    return Cells(by, labels, sums, columns if "class" in by else None, kept)


def _pool(table: Floats, by: str) -> Floats:
    pooled = tuple(axis for axis, name in ((-2, "group"), (-1, "class")) if name not in by)
    return np.asarray(table.sum(axis=pooled, keepdims=True))


def _distinct_rows(
    outcomes: Outcomes, groups: Groups | None, n_classes: int
) -> tuple[Outcomes, Groups | None, Floats]:
    """Each combination of group, true and predicted class once, and how often it occurs."""
    assert outcomes.true is not None
    assert outcomes.predicted is not None
    shape = (1 if groups is None else len(groups), n_classes, n_classes)
    counts = np.zeros(np.prod(shape))
    for rows in _blocks(outcomes.n_rows, len(counts)):
        key = outcomes.true[rows] * n_classes
        key += outcomes.predicted[rows]
        if groups is not None:
            key += groups.codes[rows] * n_classes**2
        counts += np.bincount(key, minlength=len(counts))
    seen = np.flatnonzero(counts)
    group, true, predicted = np.unravel_index(seen, shape)
    distinct = replace(outcomes, n_rows=len(seen), true=true, predicted=predicted)
    return distinct, None if groups is None else Groups(groups.labels, group), counts[seen]


def _blocks(n_rows: int, n_cells: int) -> list[slice]:
    return slices(n_rows, max(_BLOCK, 8 * n_cells))


def _count(codes: Indices, values: Floats | None, size: int) -> Floats:
    return np.bincount(codes, values, size).astype(np.float64, copy=False)


def times(a: Floats | None, b: Floats | None) -> Floats | None:
    """A product in which ``None`` stands for ones."""
    if a is None:
        return b
    return a if b is None else a * b


def _add_powers(totals: tuple[Floats, ...], cell: Indices, w: Floats | None, loss: Floats) -> None:
    """Add the sums of w, w·loss, w·loss², ... to ``totals``."""
    for power, total in enumerate(totals):
        w = times(w, loss) if power else w
        total += _count(cell, w, len(total))


def _common_axis(axes: list[Labels | None]) -> tuple[Labels | None, list[Indices]]:
    lists = [labels.tolist() for labels in axes if labels is not None]
    if not lists:
        return None, [np.zeros(1, dtype=np.intp)] * len(axes)
    union = sorted_union(*lists)
    return union, [positions(labels, union) for labels in lists]


def _merge_atoms(parts: list[LossAtoms | None]) -> LossAtoms | None:
    present = [(part.values, part.w, part.ww) for part in parts if part is not None]
    if len(present) < len(parts):
        return None
    return LossAtoms.of(*map(np.concatenate, zip(*present, strict=True)))
