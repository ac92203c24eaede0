"""The result of an audit."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import brentq

from .._data.labels import label_texts
from .._errors import InputError
from .._losses.measure import Measure
from .._render.document import Document
from .._render.presentable import Presentable
from .._shifts.adversary import Adversary
from .._shifts.base import Shift
from .._shifts.text import as_shift
from .._spelling import option
from .._typing import Floats, Labels
from .._validation import check_choice, check_number
from . import intervals
from .baselines import Constant, constant_model, mean_auc, shuffled_worst_case, skill_level
from .diagnostics import Diagnostics
from .grade import CONSTANT, Grade, make_grade
from .intervals import Evidence, Interval
from .jsonable import jsonable
from .metrics import group_metrics
from .paired import Difference
from .slices import Slice
from .tally import Cells, Tally, cells_of
from .wording.audit import audit_document

_HEAVY_TAIL = (
    "The losses have a heavy tail, so a few rows decide these figures, and the intervals allow for "
    "still larger losses. Check those rows, or use a loss that grows more slowly."
)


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
    slices : tuple of Slice, or None
        Where the model is weak, if the features were passed. No slice tests a date or the time,
        and a regression's are weak for the size of their predictions.
    difference : Difference or None
        The paired comparison with the predictions ``against``.
    worst_case_asked : bool
        Whether the user named what may change. Only then is the worst case in the verdict.
    """

    _tally: Tally
    _adversary: Adversary
    by: str
    confidence: float = 0.95
    limit: float | None = None
    validation: str | None = None
    _mutual_folds: bool = field(default=False, kw_only=True)
    worst_case_asked: bool = field(default=True, kw_only=True)
    notes: tuple[str, ...] = ()
    group_name: str | None = None
    slices: tuple[Slice, ...] | None = None
    difference: Difference | None = None
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    _positive: int | None = None
    _auc: Floats | None = None
    _row_losses: Floats | None = None  # only for a kernel shift over rows

    def __post_init__(self) -> None:
        # The note on heavy tails is added here, so that replacing the notes cannot lose it.
        if self.tail_margin and _HEAVY_TAIL not in self.notes:
            object.__setattr__(self, "notes", (*self.notes, _HEAVY_TAIL))

    @cached_property
    def tail_margin(self) -> float:
        """What the intervals' upper ends add for the unseen losses of a heavy tail, or else 0."""
        return intervals.tail_margin(self._tally)

    @property
    def shift(self) -> Shift:
        """What may change."""
        shift: Shift = self._adversary.shift
        return shift

    @property
    def loss(self) -> str:
        """The loss's name; ``"cost"`` with ``cost=``, and ``"custom"`` with ``losses=``."""
        return str(self.measure)

    @property
    def measure(self) -> Measure:
        """The loss as an object."""
        return self._tally.measure

    @property
    def loss_ceiling(self) -> float:
        """The largest loss that a row can have. If it is infinite, intervals are asymptotic."""
        return float(intervals.loss_range(self._tally)[1].max())

    @property
    def classes(self) -> Labels | None:
        """A classifier's classes."""
        return self._tally.classes

    @property
    def pos_label(self) -> Any:
        """The class that `metrics` is about, or ``None`` if it averages over the classes."""
        classes = self.classes
        code = self._positive
        return None if classes is None or code is None else classes.tolist()[code]

    @property
    def rows(self) -> int:
        """The number of rows judged, without those of zero weight."""
        return round(float(self._tally.sums.rows.sum()))

    @property
    def ordinary_risk(self) -> float:
        """The mean loss."""
        return float(self._tally.sums.wl.sum() / self._tally.sums.w.sum())

    @cached_property
    def ordinary_interval(self) -> Interval:
        """The interval of `ordinary_risk`."""
        low, high = intervals.mean_interval(self._tally, self.confidence)
        return low, high + self.tail_margin

    @cached_property
    def worst_case_risk(self) -> float:
        """The largest mean loss under any allowed mix. Noise biases it upward."""
        return max(float(self._adversary.risk(self._losses)), self.ordinary_risk)

    @property
    def sensitivity(self) -> float:
        """What the shift adds to the ordinary risk."""
        return self.worst_case_risk - self.ordinary_risk

    @cached_property
    def interval(self) -> Interval:
        """The interval of `worst_case_risk`, asymptotic for an unbounded loss.

        Its upper end is infinite where the rows say nothing of how large such a loss can be.
        """
        one_group = self.by != "sample" and len(self.labels) == 1
        if one_group or self.shift.is_plain or self._evidence.unscaled:
            return self.ordinary_interval
        if self._row_losses is not None:
            effect = float(self._tally.design_effect("all").risk[0])
            low, high = intervals.reweighted_interval(
                self._row_losses, self._mix, self.confidence, effect
            )
            high = min(high, self.loss_ceiling)
        elif self.by == "sample":
            low, high = intervals.row_interval(self._adversary, self._tally, self.confidence)
        else:
            low, high = intervals.group_interval(self._adversary, self._evidence, self.confidence)
        # The observed mix is always allowed.
        return max(low, self.ordinary_interval[0]), max(
            high + self.tail_margin, self.ordinary_interval[1]
        )

    @property
    def labels(self) -> Labels:
        """The label of each row of `groups`, with its type kept. Crossed labels are tuples."""
        return self._cells.labels

    @cached_property
    def groups(self) -> pl.DataFrame:
        """One row per group that shifts.

        The columns are ``group`` (as text), ``rows``, ``risk``, its interval ``low`` and ``high``,
        ``standard_error``, the observed ``share``, the ``worst_case_share``, and ``largest_share``,
        to which the shift lets that group grow. By sample, one row stands for all.
        """
        cells = self._cells
        tail = (1 - self.confidence) / 2
        pooled = self.by == "sample"
        largest = None if pooled else self._adversary.largest_shares()
        columns = {
            "group": label_texts(cells.labels),
            "rows": np.rint(cells.sums.rows).astype(np.int64),
            "risk": cells.risks,
            "low": self._evidence.lower(tail),
            "high": self._evidence.upper(tail),
            "standard_error": self._evidence.standard_errors,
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
        return group_metrics(self._tally, self._positive, self._auc)

    @cached_property
    def worst_case_by(self) -> dict[str, float]:
        """The worst case under each grouping that the data has: by class, by group and by both."""
        has = {"class": self._tally.classes is not None, "group": self._tally.groups is not None}
        has["group_and_class"] = all(has.values())
        risks = {}
        for by, present in has.items():
            if present and not self._adversary.is_costly:
                cells = cells_of(self._tally, by)
                risks[by] = float(self._adversary.risk(cells.risks, cells.shares))
        return risks | {self.by: self.worst_case_risk}

    @cached_property
    def constant(self) -> Constant | None:
        """The ``prediction``, ``ordinary_risk`` and ``worst_case_risk`` of the best constant."""
        return constant_model(self._tally, self.by, self._adversary)

    @cached_property
    def shuffled_risk(self) -> float | None:
        """The worst case that noise alone would give, if the groups were dealt at random."""
        if self.by == "sample":
            return None
        return shuffled_worst_case(self._tally, self.by, self._cells, self._adversary)

    @property
    def hardest_tenth(self) -> float:
        """The share of the worst mix that falls on the tenth of the data with the highest loss."""
        order = np.argsort(-self._losses, kind="stable")
        before = np.r_[0, np.cumsum(self._adversary.shares[order])]
        after = np.r_[0, np.cumsum(self._mix[order])]
        return float(np.interp(0.1, before, after))

    @property
    def auc(self) -> float | None:
        """The AUC over all rows, averaged over three or more classes. It needs probabilities."""
        if self.metrics is not None and len(self.metrics) == 1:
            exact: float | None = self.metrics["auc"][0]
            return exact
        return mean_auc(self.diagnostics, self._positive)

    @cached_property
    def skill(self) -> str | None:
        """Whether the model does better than one that ignores its input, beyond chance.

        It is ``"clear"`` if its risk is lower, ``"ranking"`` if it only tells the classes apart,
        ``"none"`` if it does neither, and ``None`` if no constant is known or it is perfect.
        """
        if self.constant is None or self.constant.ordinary_risk == 0:
            return None
        gain = self.constant.ordinary_risk - self.ordinary_risk
        margin = self.ordinary_interval[1] - self.ordinary_risk
        return skill_level(
            self._tally, self.diagnostics, gain, margin, self.confidence, mutual=self._mutual_folds
        )

    @cached_property
    def grade(self) -> Grade | None:
        """The model against the best constant, in one figure. It is ``None`` where `skill` is."""
        if self.constant is None or self.skill is None:
            return None
        found = self.diagnostics.residuals
        return make_grade(
            CONSTANT,
            self.measure,
            (self.ordinary_risk, self.constant.ordinary_risk),
            None if found is None else (found.mean_size, found.constant_size),
            clear=self.skill == "clear",
            mean_target=None if found is None else found.mean_target,
        )

    @property
    def hardest_class(self) -> tuple[Any, float] | None:
        """The class on whose rows the risk is highest, and that risk."""
        if self.classes is None:
            return None
        weights = self._tally.sums.w.sum(axis=0)
        present = np.flatnonzero(weights)
        risks = self._tally.sums.wl.sum(axis=0)[present] / weights[present]
        return self.classes.tolist()[present[risks.argmax()]], float(risks.max())

    def compare_shifts(self, shifts: Sequence[Shift | str] | None = None) -> pl.DataFrame:
        """The ``worst_case_risk`` of the same rows under each ``shift``, with its interval.

        The interval runs from ``low`` to ``high``, and ``moved`` is the share of the data that the
        worst mix moves. By default the shifts are the smallest of four families that allow this
        report's worst mix, so their sizes are comparable.
        """
        self.shift.as_reweighting("A comparison of shifts")
        shares = self._adversary.shares
        if shifts is None:
            families = (as_shift(f"{name}:0.5") for name in ("kl", "chi2", "tv", "cvar"))
            shifts = [f.as_reweighting("This").covering(self._mix, shares) for f in families]
        rows = []
        for shift in [shifts] if isinstance(shifts, Shift | str) else shifts:
            adversary = Adversary(as_shift(shift).as_reweighting("A comparison of shifts"), shares)
            other = replace(self, _adversary=adversary)
            moved = float(np.abs(other._mix - shares).sum() / 2)
            rows.append((str(other.shift), other.worst_case_risk, *other.interval, moved))
        return pl.DataFrame(
            rows, ["shift", "worst_case_risk", "low", "high", "moved"], orient="row"
        )

    def curve(self, radii: Any = None) -> pl.DataFrame:
        """The ``worst_case_risk`` at each ``radius``, by default from no shift to any mix.

        ``moved`` is the share of the data that the worst mix moves. For ``"worst"``, which has no
        radius, the curve is that of total variation.
        """
        adversary, losses = self._coarsened
        steps = adversary.path(12 if adversary.is_costly else 60)
        if radii is not None:
            family = steps[0] if steps else adversary
            steps = [family.resized(radius) for radius in np.atleast_1d(radii).tolist()]
        mixes = [step.mix(losses) for step in steps]
        columns = {
            "radius": [step.shift.size for step in steps],
            "worst_case_risk": [float(mix @ losses) for mix in mixes],
            "moved": [float(np.abs(mix - adversary.shares).sum() / 2) for mix in mixes],
        }
        return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.Float64))

    def breaking_point(self, limit: float) -> Shift | None:
        """The smallest shift of this family whose worst case reaches ``limit``.

        It is ``None`` if no mix does, and allows no change if the ordinary risk is that high.
        """
        limit = check_limit(limit, self.measure)
        adversary, losses = self._coarsened
        steps = adversary.path(8)
        if not steps:
            raise InputError(
                f"{option('shift', str(self.shift))} has no single radius to grow. Use 'kl:0.5'."
            )
        if self.ordinary_risk >= limit:
            first: Shift = steps[0].shift
            return first
        for before, step in pairwise(steps):
            if step.risk(losses) >= limit:
                ends = before.shift.size, step.shift.size
                radius = brentq(_excess, *ends, args=(step, losses, limit), xtol=1e-14, rtol=1e-9)
                found: Shift = step.shift.with_radius(radius)
                return found
        return None

    def exceeds(self, limit: float, *, on: str = "lower") -> bool:
        """Whether the worst case is above ``limit``: a release gate.

        ``on`` is the figure tested. The interval's ``"lower"`` end is not tripped by noise alone;
        ``"estimate"`` often is; ``"upper"`` passes only a model that is shown to be good enough.
        """
        return self.gated_risk(on) > check_limit(limit, self.measure)

    def gated_risk(self, on: str) -> float:
        """The figure that `exceeds` tests."""
        if check_choice(on, "on", ("lower", "estimate", "upper")) == "estimate":
            return self.worst_case_risk
        low, high = self.interval
        return high if on == "upper" else low

    def document(self) -> Document:
        """The result in words, tables and charts."""
        return audit_document(self, self.grade)

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types. Saved, they serve as the reference of `monitor`."""
        names = ["rows", "loss", "shift", "by", "group_name", "confidence", "validation"]
        names += (
            "ordinary_risk",
            "ordinary_interval",
            "worst_case_risk",
            "interval",
            "tail_margin",
        )
        names += ("sensitivity", "worst_case_by", "shuffled_risk", "notes")
        names += ("auc", "skill", "difference")
        result = {name: getattr(self, name) for name in names}
        result |= {"classes": self.classes, "costs": self._tally.measure.costs}
        result["constant"] = self.constant and asdict(self.constant)
        result["grade"] = self.grade and self.grade.to_dict()
        if self.limit is not None and self.shift.has_curve:
            result |= {"limit": self.limit, "breaking_point": self.breaking_point(self.limit)}
        result["groups"] = self.groups.to_dicts()
        result["metrics"] = None if self.metrics is None else self.metrics.to_dicts()
        result["slices"] = [each.to_dict() for each in self.slices or ()]
        return dict(jsonable(result))

    @cached_property
    def _cells(self) -> Cells:
        """The sums of the groups that shift."""
        return cells_of(self._tally, self.by)

    @cached_property
    def _evidence(self) -> Evidence:
        """How sure the risks of the groups are."""
        return intervals.weigh_evidence(self._tally, self._cells)

    @property
    def _losses(self) -> Floats:
        """The losses that the adversary mixes."""
        if self._row_losses is not None:
            return self._row_losses
        atoms = self._tally.atoms
        return atoms.values if atoms is not None and self.by == "sample" else self._cells.risks

    @cached_property
    def _mix(self) -> Floats:
        return self._adversary.mix(self._losses)

    @property
    def _coarsened(self) -> tuple[Adversary, Floats]:
        """The adversary and its losses, with very many rows pooled by loss."""
        if self._tally.atoms is None or self.by != "sample" or self._row_losses is not None:
            return self._adversary, self._losses
        atoms = self._tally.atoms.coarsened(20_000)
        return replace(self._adversary, shares=atoms.shares), atoms.values


def _excess(radius: float, family: Adversary, losses: Floats, limit: float) -> float:
    return float(family.resized(radius).risk(losses)) - limit


def check_limit(limit: float, measure: Measure) -> float:
    """Return a limit on the risk. For error rates, refuse one that looks like a percentage."""
    number = check_number(limit, "limit", low=-1e300 if measure.is_given else 0.0)
    if measure.is_rate and number > 1:
        raise InputError(
            f"The limit {limit!r} is above 1, which no error rate is. For {number:g}%, pass "
            f"{number / 100:g}."
        )
    return number
