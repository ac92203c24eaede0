"""All that an audit keeps of tensors, summed on the device that holds them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._data.groups import encode_columns, warn_if_too_fine
from .._data.tensors import is_tensor, to_host
from .._errors import InputError
from .._losses.measure import Measure
from .._losses.tensors import best_constant, has_formula, judge_values
from .._typing import Floats, Labels
from .._validation import check_weights
from .diagnostics import Diagnostics, diagnose, sampled_rows
from .outcomes import PER_ROW, Outcomes
from .tally import Atoms, Sums, Tally, refuse_overflow
from .tensor_outcomes import evaluate_tensors


@dataclass(frozen=True)
class TensorRows:
    """`Outcomes` of tensors, with each row's weight and its code among the ``groups``."""

    outcomes: Any
    weights: Tensor
    groups: Labels | None
    codes: Tensor

    @classmethod
    def of(
        cls, columns: dict[str, Any], loss: Measure, labels: Any, cost: Any
    ) -> "TensorRows | None":
        """Read `audit`'s per-row arguments, or give None to leave them to the host.

        That includes any that are not valid, since the host's errors count the faulty rows.
        """
        group = columns["sample_group"]
        given = {name: value for name, value in columns.items() if value is not None}
        given.pop("sample_group", None)
        if not has_formula(loss) or not _are_aligned(list(given.values())):
            return None
        tensors = {name: value.detach() for name, value in given.items()}
        weights = tensors.pop("sample_weight", None)
        if not tensors:
            return None
        first = next(iter(tensors.values()))
        ones = torch.ones(len(first), dtype=torch.float64, device=first.device)
        weights = ones if weights is None else weights.double()
        if weights.ndim != 1:
            return None
        try:
            outcomes = evaluate_tensors(tensors, loss, labels, cost)
            check_weights(to_host(torch.stack(weights.aminmax())), 2)
        except InputError:
            return None
        groups, codes = _encode_groups(group, len(first), first.device)
        return cls(outcomes, weights, groups, codes)

    @property
    def n_groups(self) -> int:
        return 1 if self.groups is None else len(self.groups)

    def tally(self, *, per_row: bool) -> Tally:
        """The sums of `tally_rows`. With ``per_row`` the losses also come to the host."""
        rows = self.outcomes
        w = self.weights
        loss = rows.values
        n_classes = 1 if rows.classes is None else len(rows.classes)
        first = self.codes * n_classes
        cell = first if rows.true is None else first + rows.true

        def total(values: Tensor, cells: Tensor = cell) -> Floats:
            return _sums(cells, values, self.n_groups * n_classes)

        table = np.zeros((len(Sums._fields), self.n_groups * n_classes))
        sums = Sums(*table)
        sums.rows[:] = total(w.sign())
        moments = [(sums.w, sums.ww), (sums.wl, sums.wwl), (sums.wll, sums.wwll)]
        for power, (by_weight, by_squared_weight) in enumerate(moments):
            weighted = w * loss**power
            by_weight[:] = total(weighted)
            by_squared_weight[:] = total(w * weighted)
        if rows.predicted is not None:
            sums.correct[:] = total(w * (rows.predicted == rows.true))
            sums.predicted[:] = total(w, first + rows.predicted)
        constant = missed = None
        if rows.fitted is not None:
            constant = best_constant(rows.measure, rows.target, w)
            # Under a deviance, targets that are all zero have a mean outside its domain.
            scores = rows.measure.scores(np.array([constant]))
            missed = judge_values(rows.measure, rows.measure.predictions(scores)[0], rows.target)
            sums.baseline[:] = total(w * missed)
        lowest, highest = map(float, loss[w > 0].aminmax())
        refuse_overflow(table, highest)
        atoms, baseline_atoms = (
            Atoms.of(to_host(values), to_host(w)) if per_row and values is not None else None
            for values in (loss, missed)
        )
        return Tally(
            rows.measure,
            self.groups,
            rows.classes,
            table.reshape(len(table), -1, n_classes),
            lowest,
            highest,
            constant,
            atoms,
            baseline_atoms,
        )

    def auc(self, positive: int | None) -> Floats | None:
        """The table of `group_auc`."""
        scores = self.outcomes.probabilities
        if scores is None:
            return None
        auc = np.full((self.n_groups, scores.shape[1]), np.nan)
        for code in range(scores.shape[1]) if positive is None else [positive]:
            auc[:, code] = self._auc_by_group(scores[:, code], self.outcomes.true == code)
        return auc

    def _auc_by_group(self, score: Tensor, is_positive: Tensor) -> Floats:
        distinct, ranks = score.unique(return_inverse=True)
        # Rows tie if they share a group and a score. The ties are sorted by both.
        keys, ties = (self.codes * len(distinct) + ranks).unique(return_inverse=True)
        group = keys // len(distinct)
        positive, negative = (
            self.weights.new_zeros(len(keys)).index_add(0, ties, self.weights * rows)
            for rows in (is_positive, ~is_positive)
        )
        positives, negatives = (_sums(group, x, self.n_groups) for x in (positive, negative))
        earlier = torch.as_tensor(np.cumsum(negatives) - negatives, device=group.device)
        below = negative.cumsum(0) - negative / 2 - earlier[group]
        pairs = positives * negatives
        return _sums(group, positive * below, self.n_groups) / np.where(pairs > 0, pairs, np.nan)

    def diagnostics(self, positive: int | None, constant: float | None) -> Diagnostics:
        """Summarise as `diagnose` does. Only its random sample of the rows comes to the host."""
        weighted = self.weights.nonzero()[:, 0]
        places = sampled_rows(self.outcomes, len(weighted))
        if places is None:
            return Diagnostics()
        rows = weighted[torch.as_tensor(places, device=weighted.device)]
        sample: Outcomes = self.outcomes.take(rows)
        sample = replace(sample, **{name: to_host(getattr(sample, name)) for name in PER_ROW})
        return diagnose(sample, to_host(self.weights[rows]), positive, constant)


def _are_aligned(columns: list[Any]) -> bool:
    """Whether all are dense tensors of one length, on one device that has double precision."""
    if not all(is_tensor(c) and c.layout == torch.strided and c.ndim in (1, 2) for c in columns):
        return False
    if any(not c.numel() or c.is_complex() or c.device.type == "mps" for c in columns):
        return False
    return len({(len(column), column.device) for column in columns}) == 1


def _encode_groups(group: Any, n_rows: int, device: Any) -> tuple[Labels | None, Tensor]:
    """One column of whole numbers is coded on its device, and anything else on the host."""
    if group is None:
        return None, torch.zeros(n_rows, dtype=torch.int64, device=device)
    if is_tensor(group) and group.shape == (n_rows,) and not group.is_floating_point():
        distinct, codes = group.unique(return_inverse=True)
        labels = to_host(distinct)
    else:
        groups = encode_columns(to_host(group), n_rows)
        labels, codes = groups.labels, torch.tensor(groups.codes)
    warn_if_too_fine(len(labels), n_rows)
    return labels, codes.to(device)


def _sums(codes: Tensor, values: Tensor, size: int) -> Floats:
    sums: Floats = to_host(values.new_zeros(size).index_add(0, codes, values))
    return sums
