"""Shifts that move each row's features. Labels stay, and there are no groups."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NoReturn

from ..._errors import InputError
from ..._losses.base import Loss
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.sample import Sample
from ..._solvers.smoothing import Unshifted
from ..._solvers.transport.risks import FirstOrderRisk, MovedRisk, SecondOrderRisk, SmoothingRisk
from ..._solvers.transport.transform import norm_of
from ..._typing import Floats
from ..._validation import check_number
from ..base import Shift, fit_mixes


@dataclass(frozen=True)
class Transport(Shift, ABC):
    """A shift whose worst case depends on the model, and not only on its losses."""

    kind = "transport"
    needs_model = True

    @abstractmethod
    def moved_risk(self, rows: Sample, loss: Loss) -> MovedRisk:
        """The worst case as a function of a linear model's scores and norm."""

    def fit_linear(self, rows: Sample, loss: Loss, path: Sequence[Settings]) -> Iterator[LinearFit]:
        from ..._solvers.transport.solve import solve_transport

        self.check_loss(loss)
        if self.size == 0:
            return fit_mixes(Unshifted(), rows, loss, path)
        risk = self.moved_risk(rows, loss)
        return (solve_transport(risk, rows, loss, replace(each, tol=each.tol / 4)) for each in path)

    def linear_risk(self, rows: Sample, loss: Loss, coef: Floats, intercept: Floats) -> float:
        self.check_loss(loss)
        scores = rows.X @ coef[0] + intercept[0]
        if self.size == 0:
            return float(rows.shares @ loss.value(scores[None], rows.y))
        return self.moved_risk(rows, loss).exact(scores, norm_of(coef))

    def check_loss(self, loss: Loss) -> None:
        """Refuse a loss for which the worst case has no exact form."""
        if loss.n_scores > 1:
            raise InputError(
                f"shift='{self}' has no exact form for more than two classes. Wrap the classifier "
                "in OneVsRestClassifier, use shift=MMD(radius, support='perturbed'), or train with "
                "shiftproof.torch.ARKS or WRM."
            )
        if not loss.closed_form:
            raise InputError(
                f"loss={loss.name!r} has no closed form when features move. Use another loss, "
                "shift=MMD(radius, support='perturbed'), or shiftproof.torch."
            )

    def default_radii(self) -> NoReturn:
        raise InputError(f"The radius of '{self}' is in the features' units. Pass radii=.")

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

    def moved_risk(self, rows: Sample, loss: Loss) -> MovedRisk:
        risk = SecondOrderRisk if math.isinf(loss.max_slope) else FirstOrderRisk
        return risk(self.radius, loss, rows.y, rows.shares)

    def check_loss(self, loss: Loss) -> None:
        super().check_loss(loss)
        order = 2 if math.isinf(loss.max_slope) else 1
        if self.order not in (None, order):
            other = "'absolute_error' or 'huber'" if order == 2 else "'squared_error'"
            raise InputError(
                f"Wasserstein order={self.order} has no method for loss={loss.name!r}. Use "
                f"order={order}, KernelSmoothing, or a regressor with loss={other}."
            )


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

    def moved_risk(self, rows: Sample, loss: Loss) -> MovedRisk:
        return SmoothingRisk(math.sqrt(self.bandwidth), loss, rows.y, rows.shares)
