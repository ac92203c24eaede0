"""The certificate of adversarially robust kernel smoothing (Zhu et al., arXiv:2102.08474)."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._errors import InputError
from ..._typing import Floats
from ..._validation import check_confidence, check_number, check_vector

_LOG_MAX = math.log(sys.float_info.max)


@dataclass(frozen=True)
class Certificate:
    """How far the loss can rise when the features move.

    For every distribution Q within mean squared distance ``cost`` of the data,

        E_Q ln(loss) ≤ ln(smoothed_risk + margin) + cost/bandwidth.

    Attributes
    ----------
    ordinary_risk : float
        The mean loss on the data as it is.
    smoothed_risk : float
        The mean of sup_z loss(z)·exp(−‖z−x‖²/bandwidth).
    bandwidth, cost : float
        Both in squared feature units.
    kind : {"bound", "estimate"}
        A bound if the suprema were solved or bounded from above. Ascent finds them from below.
    loss : str or None
        The name of the loss that all this is about; None for a function of your own.
    margin : float
        The allowance for sampling error, 0 when the statement is about the given rows.
    confidence : float or None
        The probability with which the statement holds for the population, if it was asked for.
    trivial_risk : float
        What holds without any certificate: the mean loss of a constant prediction, which no move
        of the features can change, or the loss's ceiling if that is lower.
    """

    ordinary_risk: float
    smoothed_risk: float
    bandwidth: float
    cost: float
    kind: str
    loss: str | None
    margin: float
    confidence: float | None
    trivial_risk: float = math.inf

    @property
    def log_risk(self) -> float:
        """The limit on the mean logarithm of the loss."""
        risk = self.smoothed_risk + self.margin
        return math.log(risk) + self.cost / self.bandwidth if risk > 0 else -math.inf

    @property
    def risk(self) -> float:
        """The limit on the geometric mean loss, and on the mean if no row moves beyond ``cost``."""
        return math.exp(self.log_risk) if self.log_risk < _LOG_MAX else math.inf

    @property
    def vacuous(self) -> bool:
        """Whether ``risk`` is no better than ``trivial_risk``. The text then says what helps."""
        return self.risk >= self.trivial_risk

    def __str__(self) -> str:
        scope = (
            "these rows"
            if self.confidence is None
            else f"the population, with confidence {self.confidence:.4g}"
        )
        statement = (
            f"If features move by a mean squared distance of up to {self.cost:g}, the geometric "
            f"mean {self.loss or 'loss'} is at most {self.risk:.4g} ({self.kind}, for {scope}). "
            f"Its mean is {self.ordinary_risk:.4g} unmoved."
        )
        if not self.vacuous:
            return statement
        return (
            f"This certificate is vacuous, since a constant prediction keeps the loss to "
            f"{self.trivial_risk:.4g} however the features move. {statement} {self._remedy()}"
        )

    def _remedy(self) -> str:
        if self.ordinary_risk >= self.trivial_risk:
            return "The model is no better than that on unmoved rows, so improve it first."
        if self.ordinary_risk + self.margin >= self.trivial_risk:
            return f"Sampling error adds {self.margin:.2g}. Certify on more held-out rows."
        # The limit's logarithm has a term that grows about in proportion to the bandwidth, and one
        # that falls as its inverse. Their sum is least where they are equal.
        unmoved = math.log(self.ordinary_risk + self.margin + sys.float_info.min)
        smoothed = math.log(self.smoothed_risk + self.margin + sys.float_info.min)
        slope = (smoothed - unmoved) / self.bandwidth
        if slope <= 0 or self.cost == 0:
            return f"Try a {'smaller' if slope > 0 else 'larger'} bandwidth."
        room = math.log(self.trivial_risk) - unmoved
        if 2 * math.sqrt(slope * self.cost) < room:
            return f"Try a bandwidth near {math.sqrt(self.cost / slope):.2g}."
        return (
            f"Try a cost below {room**2 / (4 * slope):.2g} with a bandwidth near "
            f"{room / (2 * slope):.2g}, or train a model whose loss changes more slowly, with "
            "ARKS or with smaller weights."
        )


def check_costs(cost: Any) -> list[float]:
    """One cost or several, as a list."""
    given = cost.tolist() if hasattr(cost, "tolist") else cost
    return [check_number(each, "cost") for each in (given if np.ndim(given) else [given])]


def make_certificate(
    losses: Floats,
    smoothed_losses: Floats,
    *,
    bandwidth: float,
    cost: float,
    kind: str,
    loss: str | None,
    loss_ceiling: float | None,
    confidence: float,
    constant_risk: float,
) -> Certificate:
    """Build a certificate from each row's loss and smoothed loss.

    ``loss_ceiling`` is a known limit on the smoothed loss of any row of the population. With it
    and held-out rows, Hoeffding's inequality extends the statement to the population.
    ``constant_risk`` is the mean loss of a prediction that ignores the features.
    """
    plain = check_vector(losses, "The model's loss")
    smoothed = check_vector(smoothed_losses, "The model's smoothed loss")
    if plain.min() < 0:
        raise InputError(f"A loss is {plain.min():g}. Certify a loss that is never negative.")
    margin = 0.0
    level = None
    trivial = constant_risk
    if loss_ceiling is not None:
        ceiling = check_number(loss_ceiling, "loss_ceiling")
        if ceiling < smoothed.max():
            raise InputError(
                f"loss_ceiling={ceiling:g}, but one row's smoothed loss is "
                f"{smoothed.max():g}. Pass a limit that holds for every row, or leave it out."
            )
        level = check_confidence(confidence)
        margin = ceiling * math.sqrt(-math.log1p(-level) / (2 * len(plain)))
        trivial = min(trivial, ceiling)
    return Certificate(
        float(plain.mean()),
        float(smoothed.mean()),
        bandwidth,
        cost,
        kind,
        loss,
        margin,
        level,
        trivial,
    )
