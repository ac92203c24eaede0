"""Shifts that move each row's features. Labels stay, and there are no groups."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NoReturn

from ..._errors import InputError
from ..._validation import check_number
from ..base import Shift


@dataclass(frozen=True)
class Transport(Shift):
    """A shift whose worst case depends on the model, and not only on its losses."""

    kind = "transport"

    def worst_case(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refuse, with a pointer to what works."""
        raise InputError(
            f"'{self}' moves features, so its worst case needs a model and not only losses. Fit "
            "a linear estimator with this shift, or judge a fitted one with shiftproof.certify."
        )


@dataclass(frozen=True)
class Wasserstein(Transport):
    """Features move by a mean Euclidean distance of ``radius``. Text form ``wasserstein:0.1``.

    For a linear model with coefficients of norm a, the worst case is exactly

    - order 1, for a loss of largest slope L:  mean loss + radius·L·a;
    - order 2, for the squared error:  (root mean squared error + radius·a)².

    Parameters
    ----------
    radius : float
        In feature units, so put the columns on a common scale. For order 2, the root mean square
        of the distances moved.
    order : {1, 2}, optional
        By default the one that suits the loss. More than two classes have no exact form.

    Examples
    --------
    >>> import shiftproof as sp
    >>> model = sp.RobustRegressor(shift=sp.Wasserstein(0.1), alpha=0)
    >>> model.fit([[-1], [1], [-1], [1]], [-2, 0, 0, 2]).coef_.round(3)
    array([0.899])
    """

    radius: float
    _: KW_ONLY
    order: int | None = None

    name = "wasserstein"

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", check_number(self.radius, "radius"))
        if self.order not in (None, 1, 2):
            raise InputError(f"order={self.order!r} is not valid. Pass 1 or 2, or leave it out.")


@dataclass(frozen=True)
class KernelSmoothing(Transport):
    """Adversarially robust kernel smoothing (Zhu et al., arXiv:2102.08474). Text form ``arks:0.5``.

    Each row's loss is replaced by the largest of loss(z)·exp(−‖z−x‖²/bandwidth) over all points z,
    which linear models solve exactly. :func:`certify` says what that guarantees.

    Parameters
    ----------
    bandwidth : float
        In squared feature units. 0 gives an ordinary fit; rows move about its root.

    Examples
    --------
    >>> import shiftproof as sp
    >>> model = sp.RobustRegressor(shift="arks:0.1", alpha=0)
    >>> bool(0 < model.fit([[-1], [1], [-1], [1]], [-2, 0, 0, 2]).coef_[0] < 1)
    True
    """

    bandwidth: float

    name = "arks"
    size_field = "bandwidth"

    def __post_init__(self) -> None:
        object.__setattr__(self, "bandwidth", check_number(self.bandwidth, "bandwidth"))
