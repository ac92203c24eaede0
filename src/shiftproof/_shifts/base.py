"""What every shift offers, and what a reweighting shift adds."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._errors import InputError
from .._typing import Array, Floats, Namespace
from .._validation import check_number, check_vector, check_weights
from .smoothing import LossSample, Smoothed


@dataclass(frozen=True)
class WorstCase:
    """The largest expected loss that a shift allows, and the mix that attains it."""

    risk: float
    probabilities: Floats


@dataclass(frozen=True)
class Shift:
    """An immutable description of what may change between training and use."""

    kind: ClassVar[str]  # "reweighting", "kernel" or "transport"
    name: ClassVar[str]  # the text form's prefix
    size_field: ClassVar[str] = "radius"  # the field that the text form's number fills

    def with_radius(self, radius: float) -> Self:
        """The same shift with another number in its text form."""
        if not hasattr(self, self.size_field):
            raise InputError(f"{self!r} has no radius to vary. Use a shift such as 'kl:0.5'.")
        changes: dict[str, Any] = {self.size_field: radius}
        return replace(self, **changes)

    def __str__(self) -> str:
        size = getattr(self, self.size_field, None)
        return self.name if size is None else f"{self.name}:{size:.15g}"


@dataclass(frozen=True)
class Reweighting(Shift, ABC):
    """A convex set of mixes ``q`` around the observed mix ``p``, with q = 0 wherever p = 0."""

    kind = "reweighting"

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
        values = check_vector(losses, "losses")
        mix = self.worst_mix(np, values, as_mix(probabilities, values.size, "probabilities"))
        # Measuring from one of the losses keeps a constant loss exact.
        anchor = values[mix.argmax()]
        return WorstCase(float(anchor + mix @ (values - anchor)), mix)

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

    @property
    @abstractmethod
    def is_plain(self) -> bool:
        """Whether the observed mix is the only one allowed."""

    @abstractmethod
    def _distance(self, q: Floats, p: Floats) -> float:
        """:meth:`distance` for two mixes, ``p`` positive."""

    def distance(self, q: ArrayLike, p: ArrayLike) -> float:
        """The radius that the mix ``q`` uses, infinite if it has mass where ``p`` has none."""
        supported = _on_support(q, p)
        return math.inf if supported is None else self._distance(*supported)

    def contains(self, q: ArrayLike, p: ArrayLike) -> bool:
        """Whether the mix ``q`` is allowed, up to rounding."""
        return self.distance(q, p) <= getattr(self, "radius", 0.0) * (1 + 1e-9) + 1e-12

    def covering(self, q: ArrayLike, p: ArrayLike) -> Self:
        """The smallest shift of this family that allows the mix ``q``."""
        if _on_support(q, p) is None or math.isinf(radius := self.distance(q, p)):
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
        object.__setattr__(self, "radius", check_number(self.radius, "radius"))

    @property
    def is_plain(self) -> bool:
        return self.radius == 0


def as_mix(weights: ArrayLike | None, size: int, name: str) -> Floats:
    """Check weights and scale them to sum to one. ``None`` is the uniform mix."""
    checked = check_weights(weights, size, name)
    return np.full(size, 1 / size) if checked is None else checked / checked.sum()


def top_loss(xp: Namespace, losses: Array, p: Array) -> Array:
    """The largest loss that has any probability, keeping the last axis."""
    return xp.max(xp.where(p > 0, losses, -math.inf), axis=-1, keepdims=True)


def _on_support(q: ArrayLike, p: ArrayLike) -> tuple[Floats, Floats] | None:
    observed = as_mix(p, np.size(p), "p")
    shifted = as_mix(q, observed.size, "q")
    support = observed > 0
    return None if shifted[~support].any() else (shifted[support], observed[support])
