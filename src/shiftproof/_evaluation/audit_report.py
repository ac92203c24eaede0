"""The result of an audit."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import brentq

from .._errors import InputError
from .._shifts.base import Shift
from .._typing import Floats, Labels
from .._validation import check_choice, check_number
from . import intervals
from .adversary import Adversary, radius_of
from .baselines import Constant, constant_model, shuffled_worst_case
from .intervals import Evidence, Interval
from .labels import label_texts
from .metrics import group_metrics
from .presentation import Presentable, jsonable
from .tally import Cells, Tally, cells_of


@dataclass(frozen=True, repr=False, eq=False)
class AuditReport(Presentable):
    """How a model does on the observed mix, and on the worst mix that a shift allows.

    Risks are mean losses: fractions, not percent. Figures are computed when first read.

    Attributes
    ----------
    by : str
        Which rows shift together, with ``"auto"`` settled.
    confidence : float
        The level of every interval.
    limit : float or None
        The risk that the user called unacceptable.
    validation : str or None
        How the judged rows were kept from training, if the library arranged that.
    notes : tuple of str
        Advice that belongs with the figures.
    group_name : str or None
        What the groups are, such as ``"job"``.
    """

    tally: Tally
    adversary: Adversary
    by: str
    confidence: float = 0.95
    limit: float | None = None
    validation: str | None = None
    notes: tuple[str, ...] = ()
    group_name: str | None = None
    positive: int | None = None
    auc: Floats | None = None
    row_losses: Floats | None = None  # only for a kernel shift over rows

    @property
    def shift(self) -> Shift:
        """What may change."""
        return self.adversary.shift

    @property
    def loss(self) -> str:
        """The loss's name; ``"cost"`` with ``cost=``, and ``"custom"`` with ``losses=``."""
        return self.tally.measure.name

    @property
    def rows(self) -> int:
        """The number of rows judged, without those of zero weight."""
        return round(float(self.tally.sums.rows.sum()))

    @property
    def ordinary_risk(self) -> float:
        """The mean loss."""
        return float(self.tally.sums.wl.sum() / self.tally.sums.w.sum())

    @cached_property
    def ordinary_interval(self) -> Interval:
        """The interval of `ordinary_risk`."""
        return intervals.mean_interval(self.tally, self.confidence)

    @cached_property
    def worst_case_risk(self) -> float:
        """The largest mean loss under any allowed mix. Noise biases it upward."""
        return max(float(self.adversary.risk(self._losses)), self.ordinary_risk)

    @property
    def sensitivity(self) -> float:
        """What the shift adds to the ordinary risk."""
        return self.worst_case_risk - self.ordinary_risk

    @cached_property
    def interval(self) -> Interval:
        """The interval of `worst_case_risk`, asymptotic for an unbounded loss."""
        if getattr(self.shift, "is_plain", False) or (
            self.by != "sample" and len(self.labels) == 1
        ):
            return self.ordinary_interval
        if self.row_losses is not None:
            low, high = intervals.reweighted_interval(self.row_losses, self._mix, self.confidence)
            high = min(high, float(intervals.loss_range(self.tally)[1].max()))
        elif self.by == "sample":
            low, high = intervals.row_interval(self.adversary, self.tally, self.confidence)
        else:
            low, high = intervals.group_interval(self.adversary, self.evidence, self.confidence)
        # The observed mix is always allowed.
        return max(low, self.ordinary_interval[0]), max(high, self.ordinary_interval[1])

    @property
    def labels(self) -> Labels:
        """The label of each row of `groups`, with its type kept. Crossed labels are tuples."""
        return self.cells.labels

    @cached_property
    def groups(self) -> pl.DataFrame:
        """One row per group that shifts.

        The columns are ``group`` (as text), ``rows``, ``risk``, its interval ``low`` and ``high``,
        ``standard_error``, the observed ``share``, the ``worst_case_share``, and ``largest_share``,
        to which the shift lets that group grow. By sample, one row stands for all.
        """
        cells, tail, pooled = self.cells, (1 - self.confidence) / 2, self.by == "sample"
        largest = None if pooled else self.adversary.largest_shares()
        columns = {
            "group": label_texts(cells.labels),
            "rows": np.rint(cells.sums.rows).astype(np.int64),
            "risk": cells.risks,
            "low": self.evidence.lower(tail),
            "high": self.evidence.upper(tail),
            "standard_error": self.evidence.standard_errors,
            "share": cells.shares,
            "worst_case_share": cells.shares if pooled else self._mix,
            "largest_share": np.full(len(cells.labels), np.nan) if largest is None else largest,
        }
        return pl.DataFrame(columns).fill_nan(None)

    @cached_property
    def metrics(self) -> pl.DataFrame | None:
        """A classifier's ``recall``, ``false_positive_rate``, ``precision`` and ``auc`` by group.

        They concern ``pos_label``, or are averaged over three or more classes.
        """
        return group_metrics(self.tally, self.positive, self.auc)

    @cached_property
    def worst_case_by(self) -> dict[str, float]:
        """The worst case under each grouping that the data has: by class, by group and by both."""
        has = {"class": self.tally.classes is not None, "group": self.tally.groups is not None}
        has["group_and_class"] = all(has.values())
        risks = {}
        for by in (by for by, present in has.items() if present and not self.adversary.solver):
            cells = cells_of(self.tally, by)
            risks[by] = float(self.adversary.risk(cells.risks, cells.shares))
        return risks | {self.by: self.worst_case_risk}

    @cached_property
    def constant(self) -> Constant | None:
        """The ``prediction``, ``ordinary_risk`` and ``worst_case_risk`` of the best constant."""
        return constant_model(self.tally, self.by, self.adversary)

    @cached_property
    def shuffled_risk(self) -> float | None:
        """The worst case that noise alone would give, if the groups were dealt at random."""
        if self.by == "sample":
            return None
        return shuffled_worst_case(self.tally, self.by, self.cells, self.adversary)

    def curve(self, radii: Any = None) -> pl.DataFrame:
        """The ``worst_case_risk`` at each ``radius``, by default from no shift to any mix.

        ``moved`` is the share of the data that the worst mix moves. For ``"worst"``, which has no
        radius, the curve is that of total variation.
        """
        adversary, losses = self._sketch
        steps = adversary.path(12 if adversary.solver else 60)
        if radii is not None:
            family = steps[0] if steps else adversary
            steps = [family.resized(radius) for radius in np.atleast_1d(radii).tolist()]
        mixes = [step.mix(losses) for step in steps]
        columns = {
            "radius": [radius_of(step.shift) for step in steps],
            "worst_case_risk": [float(mix @ losses) for mix in mixes],
            "moved": [float(np.abs(mix - adversary.shares).sum() / 2) for mix in mixes],
        }
        return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.Float64))

    def breaking_point(self, limit: float) -> Shift | None:
        """The smallest shift of this family whose worst case reaches ``limit``.

        It is ``None`` if no mix does, and allows no change if the ordinary risk is that high.
        """
        limit = check_limit(limit, self.loss)
        adversary, losses = self._sketch
        steps = adversary.path(8)
        if not steps:
            raise InputError(f"shift='{self.shift}' has no single radius to grow. Use 'kl:0.5'.")
        if self.ordinary_risk >= limit:
            return steps[0].shift
        for before, step in pairwise(steps):
            if step.risk(losses) >= limit:
                ends = radius_of(before.shift), radius_of(step.shift)
                radius = brentq(_excess, *ends, args=(step, losses, limit), xtol=1e-14, rtol=1e-9)
                return step.resized(radius).shift
        return None

    def exceeds(self, limit: float, *, on: str = "lower") -> bool:
        """Whether the worst case is above ``limit``: a release gate.

        ``on`` is the figure tested. The interval's ``"lower"`` end is not tripped by noise alone;
        ``"estimate"`` often is; ``"upper"`` passes only a model that is shown to be good enough.
        """
        return self.gated_risk(on) > check_limit(limit, self.loss)

    def gated_risk(self, on: str) -> float:
        """The figure that `exceeds` tests."""
        if check_choice(on, "on", ("lower", "estimate", "upper")) == "estimate":
            return self.worst_case_risk
        return self.interval[on == "upper"]

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types. Saved, they serve as the reference of `monitor`."""
        names = ["rows", "loss", "shift", "by", "group_name", "confidence", "validation"]
        names += ("ordinary_risk", "ordinary_interval", "worst_case_risk", "interval")
        names += ("sensitivity", "worst_case_by", "shuffled_risk", "notes")
        result = {name: getattr(self, name) for name in names}
        result |= {"classes": self.tally.classes, "costs": self.tally.measure.costs}
        result["constant"] = self.constant and asdict(self.constant)
        if self.limit is not None and self.adversary.path(2):
            result |= {"limit": self.limit, "breaking_point": self.breaking_point(self.limit)}
        result["groups"] = self.groups.to_dicts()
        result["metrics"] = None if self.metrics is None else self.metrics.to_dicts()
        return dict(jsonable(result))

    @cached_property
    def cells(self) -> Cells:
        """The sums of the groups that shift."""
        return cells_of(self.tally, self.by)

    @cached_property
    def evidence(self) -> Evidence:
        """How sure the risks of the groups are."""
        return intervals.weigh_evidence(self.tally, self.cells)

    @property
    def _losses(self) -> Floats:
        """The losses that the adversary mixes."""
        if self.row_losses is not None:
            return self.row_losses
        atoms = self.tally.atoms
        return atoms.values if atoms is not None and self.by == "sample" else self.cells.risks

    @cached_property
    def _mix(self) -> Floats:
        return self.adversary.mix(self._losses)

    @property
    def _sketch(self) -> tuple[Adversary, Floats]:
        """The adversary and its losses, with very many rows pooled by loss."""
        if self.tally.atoms is None or self.by != "sample" or self.row_losses is not None:
            return self.adversary, self._losses
        atoms = self.tally.atoms.coarsened(20_000)
        return replace(self.adversary, shares=atoms.shares), atoms.values


def _excess(radius: float, family: Adversary, losses: Floats, limit: float) -> float:
    return float(family.resized(radius).risk(losses)) - limit


def check_limit(limit: float, loss: str) -> float:
    """Return a limit on the risk. For error rates, refuse one that looks like a percentage."""
    number = check_number(limit, "limit", low=-1e300 if loss == "custom" else 0.0)
    if loss == "zero_one" and number > 1:
        raise InputError(
            f"limit={limit!r} is above 1, which no error rate is. For {number:g}%, pass "
            f"{number / 100:g}."
        )
    return number
