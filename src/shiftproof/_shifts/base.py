"""What every shift offers, and what a reweighting shift adds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.alignment import check_indexes
from .._data.groups import Groups
from .._errors import InputError
from .._kernels.points import Points
from .._losses.base import Loss
from .._solvers.linear.results import LinearFit, Settings
from .._solvers.linear.rows import Part, linear_scores
from .._solvers.program.linear import ProgramTask
from .._solvers.sample import Sample
from .._solvers.smoothing import LossSample, MixSet, Smoothed, worst_case
from .._solvers.smoothing import WorstCase as WorstCase
from .._typing import Array, Floats, Namespace
from .._validation import as_mix, check_number, check_vector
from .adversary import Adversary
from .options import COLUMN_OPTIONS, positions_of, set_fields, text_of


class DecisionProblem(Protocol):
    """What `minimize` was asked, as a shift sees it."""

    @property
    def rows(self) -> Sample:
        """The samples as ``X``, with their weights and groups."""

    @property
    def rng(self) -> np.random.Generator: ...

    def solve(self, shift: "Shift", samples: Floats | None = None) -> Any:
        """The `RobustDecision` under a shift, around other ``samples`` if they are given."""

    def solve_wasserstein(self, shift: Any) -> Any:
        """The `RobustDecision` under a Wasserstein ball."""


@dataclass(frozen=True)
class Shift:
    """An immutable description of what may change between training and use.

    Callers never ask what kind of shift they have. They call the operations below, which a family
    of shifts overrides, and which otherwise refuse with a pointer to what works.
    """

    kind: ClassVar[str]  # the family, as the table of pairings names it
    name: ClassVar[str]  # the text form's prefix
    size_field: ClassVar[str] = "radius"  # the field that the text form's number fills
    size_falls: ClassVar[bool] = False  # whether a smaller number is a larger shift
    plain_size: ClassVar[float] = 0.0  # the number that allows no change
    text_options: ClassVar[tuple[str, ...]] = ()  # the fields that the text form can also give
    reweights: ClassVar[bool] = False  # whether losses and their mix alone give the worst case
    takes_sparse_penalty: ClassVar[bool] = False  # whether `fit_linear` takes L1 and signs
    takes_tensors: ClassVar[bool] = False  # whether `fit_linear` leaves a tensor on its device
    needs_features: ClassVar[bool] = False  # whether it also takes the rows' features
    reads_table: ClassVar[bool] = False  # whether those may be raw, with names, text and gaps
    needs_model: ClassVar[bool] = False  # whether it takes the model, so that audits cannot show it

    @property
    def size(self) -> float | None:
        """The number in the text form, if there is one."""
        return getattr(self, self.size_field, None)

    @property
    def is_plain(self) -> bool:
        """Whether the shift is known to allow no change."""
        return False

    @property
    def default_by(self) -> str | None:
        """What a classifier's ``by="auto"`` means without groups. None if it takes no groups."""
        return "class" if self.reweights else "sample"

    @property
    def has_curve(self) -> bool:
        """Whether its adversary has a path from no shift to any mix."""
        return self.reweights or self.size is not None

    def with_radius(self, radius: float) -> Self:
        """The same shift with another number in its text form."""
        if not hasattr(self, self.size_field):
            raise InputError(f"{self!r} has no radius to vary. Use a shift such as 'kl:0.5'.")
        changes: dict[str, Any] = {self.size_field: radius}
        return replace(self, **changes)

    def __str__(self) -> str:
        parts = [] if self.size is None else [text_of(self.size)]
        for field in fields(self):
            if field.name in self.text_options and getattr(self, field.name) != field.default:
                parts.append(f"{field.name}={text_of(getattr(self, field.name))}")
        return f"{self.name}:{','.join(parts)}" if parts else self.name

    @property
    def names_columns(self) -> bool:
        """Whether it treats some columns otherwise than the rest."""
        return any(
            value.names_columns if isinstance(value, Shift) else name in COLUMN_OPTIONS and value
            for name, value in vars(self).items()
        )

    def on_columns(self, names: Any, inputs: Any = None) -> Self:
        """This shift with the positions of its columns among features with these ``names``.

        If the features were encoded from the columns ``inputs``, positions count among those.
        """
        changes: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, Shift):
                changes[name] = value.on_columns(names, inputs)
            elif name in COLUMN_OPTIONS and value and names is not None:
                if inputs is not None:
                    value = tuple(inputs[i] for i in positions_of(value, inputs))
                changes[name] = positions_of(value, names)
        return replace(self, **changes) if changes else self

    def default_radii(self) -> list[float]:
        """The sizes that `tradeoff` tries, from a small shift to a large one."""
        return [0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0]

    def own_groups(self, rows: Sample, losses: Floats | None = None) -> Groups | None:
        """The groups that shift together, if the shift makes them. An audit has ``losses``."""
        return None

    def bind(self, rows: Sample) -> Adversary:
        """The adversary of these rows, which finds the worst case of any losses on them."""
        raise self._refusal("An audit")

    def fit_linear(self, rows: Sample, loss: Loss, path: Sequence[Settings]) -> Iterator[LinearFit]:
        """The linear model with the lowest worst case, for each of the settings in turn."""
        raise self._refusal("A linear model")

    def linear_risk(self, rows: Sample, loss: Loss, coef: Floats, intercept: Floats) -> float:
        """The worst case of any linear model, with ``coef`` (K, d) and ``intercept`` (K,)."""
        losses = loss.value((rows.X @ coef.T + intercept).T, rows.y)
        means = losses if rows.groups is None else rows.groups.means(losses, rows.weights)
        return float(self.bind(rows).risk(means))

    def moving_task(self, rows: Sample, loss: Loss) -> ProgramTask:
        """The worst case of a linear model, as a formula that also says where the rows move."""
        raise InputError(
            f"shift='{self}' moves no rows. Pass one such as 'wasserstein:0.1', or read the "
            "model's worst_case_probabilities_."
        )

    def decide(self, problem: DecisionProblem) -> Any:
        """The decision with the lowest worst case."""
        return problem.solve(self)

    def for_decisions(self, points: Points, weights: Floats | None) -> Any:
        """The set that `minimize` hands to the kernel solver, for these samples."""
        raise InputError(
            f"minimize has no method for shift='{self}', which is for linear estimators. Use "
            "a shift of the mix such as 'kl:0.5'. To let samples move, use Wasserstein(radius), "
            "MMD(radius, support='perturbed') or MMD(radius, domain=(low, high))."
        )

    def as_reweighting(self, task: str, remedy: str = "") -> "Reweighting":
        """This shift, for a ``task`` that can only change the weights of rows."""
        raise self._refusal(task, remedy)

    def _refusal(self, task: str, remedy: str = "") -> InputError:
        return InputError(
            f"{task} cannot take the {self.kind} shift '{self}'. Use a shift of the mix, such as "
            f"'kl:0.5'. {remedy}".rstrip()
        )


# The built-in shifts by name, for `as_shift`. The package fills this table, so that the shifts
# that wrap another can read its text form without an import circle.
FAMILIES: dict[str, type[Shift]] = {}


@dataclass(frozen=True)
class Reweighting(Shift, ABC):
    """A convex set of mixes ``q`` around the observed mix ``p``, with q = 0 wherever p = 0."""

    kind = "reweighting"
    reweights = True
    takes_sparse_penalty = True
    takes_tensors = True
    is_vectorised: ClassVar[bool] = True  # whether `worst_mix` is fast for many rows of losses

    def bind(self, rows: Sample) -> Adversary:
        return Adversary(self, rows.shares)

    def fit_linear(self, rows: Sample, loss: Loss, path: Sequence[Settings]) -> Iterator[LinearFit]:
        return fit_mixes(self, rows, loss, path)

    def for_decisions(self, points: Points, weights: Floats | None) -> Self:
        return self

    def as_reweighting(self, task: str, remedy: str = "") -> Self:
        return self

    def worst_case(self, losses: ArrayLike, probabilities: ArrayLike | None = None) -> WorstCase:
        """Maximise the expected loss over the allowed mixes.

        Parameters
        ----------
        losses : array of shape (n,)
            The loss of each row, or the mean loss of each group.
        probabilities : array of shape (n,), optional
            The observed mix, uniform if omitted. Counts work too: it is scaled to sum to one.

        Returns
        -------
        WorstCase
            The ``risk`` and its ``probabilities``. Tied losses keep their observed proportions.

        Examples
        --------
        >>> import shiftproof as sp
        >>> case = sp.KL(0.5).worst_case([0.1, 0.2, 0.6], [0.7, 0.2, 0.1])
        >>> round(case.risk, 4), case.probabilities.round(2)
        (0.3609, array([0.35, 0.16, 0.49]))
        """
        check_indexes(losses=losses, probabilities=probabilities)
        values = check_vector(losses, "losses")
        return worst_case(self, values, as_mix(probabilities, values.size, "probabilities"))

    @abstractmethod
    def worst_mix(self, xp: Namespace, losses: Array, p: Array) -> Array:
        """The worst mix along the last axis, for unchecked arrays of the namespace ``xp``."""

    @abstractmethod
    def smoothed(
        self, sample: LossSample, temperature: float, near: Smoothed | None = None
    ) -> Smoothed:
        """A differentiable stand-in for the worst case, exact as ``temperature`` falls to zero.

        The temperature has the units of the loss. ``near`` is a result for similar losses.
        """

    @abstractmethod
    def _distance(self, q: Floats, p: Floats) -> float:
        """:meth:`distance` for two mixes, ``p`` positive."""

    def distance(self, q: ArrayLike, p: ArrayLike) -> float:
        """The radius that the mix ``q`` uses, infinite if it has mass where ``p`` has none."""
        check_indexes(q=q, p=p)
        supported = on_support(q, p)
        return math.inf if supported is None else self._distance(*supported)

    def contains(self, q: ArrayLike, p: ArrayLike) -> bool:
        """Whether the mix ``q`` is allowed, up to rounding."""
        return self.distance(q, p) <= getattr(self, "radius", 0.0) * (1 + 1e-9) + 1e-12

    def covering(self, q: ArrayLike, p: ArrayLike) -> Self:
        """The smallest shift of this family that allows the mix ``q``."""
        if on_support(q, p) is None or math.isinf(radius := self.distance(q, p)):
            raise InputError(
                f"No {self.name} shift reaches this mix, because a group has a share of zero in "
                "only one of the two. Merge that group with another."
            )
        return self.with_radius(radius) if hasattr(self, self.size_field) else self

    def path(self, p: ArrayLike, steps: int = 50) -> list["Reweighting"]:
        """Shifts of this family, from none to one that allows practically any mix."""
        observed = as_mix(p, np.size(p), "p")
        # The rarest group is the hardest to grow. A divergence may be infinite at the vertex.
        rarest = min(observed[observed > 0].min(), 0.5)
        shares = np.geomspace(rarest, 1 - 1e-9, steps)
        return [self.covering([share, 1 - share], [rarest, 1 - rarest]) for share in shares]


@dataclass(frozen=True)
class Ball(Reweighting):
    """The mixes whose divergence from the observed one is at most ``radius``."""

    radius: float

    def __post_init__(self) -> None:
        set_fields(self, radius=check_number(self.radius, "radius"))

    @property
    def is_plain(self) -> bool:
        return self.radius == 0


def fit_mixes(
    shift: MixSet, rows: Sample, loss: Loss, path: Sequence[Settings]
) -> Iterator[LinearFit]:
    """Fit linear models to rows in memory under a set of mixes."""
    from .._solvers.linear.solve import solve_in_memory

    return iter(solve_in_memory(Part.of(rows), len(rows.groups or ()), loss, shift, path))


def row_losses(rows: Sample, loss: Loss, coef: Floats, intercept: Floats) -> Floats:
    """Each row's loss under a linear model."""
    return loss.value(linear_scores(rows.X, coef, intercept).T, rows.y)


def top_loss(xp: Namespace, losses: Array, p: Array) -> Array:
    """The largest loss that has any probability, keeping the last axis."""
    return xp.max(xp.where(p > 0, losses, -math.inf), axis=-1, keepdims=True)


def on_support(q: ArrayLike, p: ArrayLike) -> tuple[Floats, Floats] | None:
    """Both mixes where ``p`` is positive, or None if ``q`` has mass elsewhere."""
    observed = as_mix(p, np.size(p), "p")
    shifted = as_mix(q, observed.size, "q")
    support = observed > 0
    return None if shifted[~support].any() else (shifted[support], observed[support])
