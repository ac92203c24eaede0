"""The worst case of group losses that are only estimated, from held-out rows."""

from typing import Any

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from .._data.groups import Groups
from .._shifts.base import Reweighting, WorstCase
from .._solvers.linear.group_step import segment_ends
from .._typing import Floats, Indices

# In training, the observed mix keeps this share, so that no row drops out.
KEPT_SHARE = 0.2
# Antithetic pairs of noise draws. With many groups the noise averages out within one draw.
# A user's own divergence is solved one draw at a time, so it gets fewer.
_MAX_PAIRS = 16
_MAX_CELLS = 4096


class HeldOutAdversary:
    """Average the worst case over the sampling noise of each group's held-out loss.

    The plain worst case jumps to whichever group happened to look worst, and has a kink at
    ties. The average is smooth, and it leans on a group only as far as the data warrant.

    Attributes
    ----------
    present : indices of the groups that have held-out rows; all results are over these.
    shares : their observed mix, over all rows.
    """

    def __init__(self, shift: Reweighting, groups: Groups, weights: Floats, rows: Indices) -> None:
        held_out = Groups(np.arange(len(groups)), groups.codes).take(rows)
        self.shift = shift
        self.present: Indices = held_out.labels
        shares = groups.shares(weights)[self.present]
        self.shares: Floats = shares / shares.sum()
        self.groups = held_out
        # Each row's part in its group's mean.
        self.parts: Floats = weights[rows] / held_out.sums(weights[rows])[held_out.codes]
        self.row_shares: Floats = self.shares[held_out.codes] * self.parts
        self.sizes: Floats = 1 / held_out.sums(self.parts**2)
        self._draws = _normal_draws(len(held_out), batched=shift.is_vectorised)
        self._ends = segment_ends(shift, self.shares)

    def means(self, losses: Floats) -> Floats:
        """Each group's mean of the held-out rows' ``losses``."""
        return self.groups.sums(self.parts * losses)

    def standard_errors(self, losses: Floats) -> Floats:
        """The standard error of each group's mean, as compared with a new sample of this size.

        One row's worth of the pooled variance keeps a tiny group uncertain.
        """
        means = self.means(losses)
        variances = self.means((losses - means[self.groups.codes]) ** 2)
        pooled = self.shares @ variances
        return np.sqrt(2 * (variances + pooled / self.sizes) / self.sizes)

    def worst_mixes(self, losses: Floats) -> Floats:
        """The plain worst mix for each line of group losses."""
        if self._ends is None:
            mixes: Floats = self.shift.worst_mix(np, losses, self.shares)
            return mixes
        lead = losses[..., :1] - losses[..., -1:]
        return np.where(lead == 0, self.shares, np.where(lead > 0, *self._ends))

    def respond(self, means: Floats, standard_errors: Floats) -> WorstCase:
        """The expected worst-case risk and mix. The mix is the risk's gradient in ``means``."""
        losses = means + standard_errors * self._draws
        mixes = self.worst_mixes(losses)
        return WorstCase(float(np.vdot(mixes, losses)) / len(losses), mixes.mean(axis=0))

    def assess(self, losses: Floats) -> WorstCase:
        """The expected worst-case risk and mix of the held-out rows' ``losses``."""
        return self.respond(self.means(losses), self.standard_errors(losses))

    def describe(self, losses: Floats, groups: Groups | None) -> tuple[Any, Any, Any]:
        """The labels, mean losses and plain worst mix of the groups present, if there are any."""
        if groups is None:
            return None, None, None
        means = self.means(losses)
        return groups.labels[self.present], means, self.worst_mixes(means)


def _normal_draws(n_groups: int, *, batched: bool) -> Floats:
    """Fixed, evenly spread standard normal draws, so that results are deterministic."""
    pairs = int(np.clip(_MAX_CELLS // (2 * n_groups), 1, _MAX_PAIRS if batched else 2))
    draws = ndtri(qmc.LatinHypercube(n_groups, rng=0).random(pairs))
    return np.concatenate([draws, -draws])
