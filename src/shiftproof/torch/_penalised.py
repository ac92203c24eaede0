"""ARKS and WRM, whose adversary pays for the distance that it moves an input."""

import math
import warnings
from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from .._errors import InputError, ShiftproofWarning
from .._validation import check_choice, check_number
from ._adversarial import Adversarial
from ._ascent import ascend, ascend_in_box
from ._bandwidth import first_bandwidth, next_bandwidth, safe_bandwidth
from ._checks import move_buffers
from ._example_losses import LossFunction, example_scores, log_losses_from, losses_from
from ._frozen import Model
from ._geometry import NORMS, Chebyshev, CostFunction, MoveCost, PerExample, as_cost, norms_of

# An untrained model is too flat to judge the moves by, and each look at them stalls a device.
_CHECKED_STEPS = (50, 500, 5000)
_LEAST_MOVE = 0.01  # as a share of the inputs' distance from their mean


class Penalised(Adversarial):
    """The adversary maximises a gain − cost/``bandwidth``, by ascent that never goes down."""

    _strength: str
    _remedy: str
    held_bandwidth: Tensor | None

    def __init__(
        self,
        bandwidth: float | None = None,
        *,
        size: float | None = None,
        norm: str = "linf",
        cost: str | CostFunction = "gaussian",
        steps: int = 5,
        bounds: Any = None,
        loss_fn: LossFunction | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(steps, bounds, loss_fn, reduction)
        self.size = None if size is None else check_number(size, "size", exclusive=True)
        self.norm = check_choice(norm, "norm", NORMS)
        self.cost = as_cost(cost)
        self._check_size(bandwidth)
        self._warned = False
        holds = size is not None and not isinstance(self.cost, Chebyshev)
        self.register_buffer("held_bandwidth", torch.tensor(torch.nan) if holds else None)
        if bandwidth is not None:
            self.bandwidth = bandwidth
        elif self.size is not None and not holds:
            self.bandwidth = self.size

    @property
    def bandwidth(self) -> float:
        """The present bandwidth. If ``size`` steers it, NaN until the first training step."""
        return self._bandwidth if self.held_bandwidth is None else float(self.held_bandwidth)

    @bandwidth.setter
    def bandwidth(self, bandwidth: float) -> None:
        self._bandwidth = check_number(bandwidth, "bandwidth", exclusive=True)
        if self.held_bandwidth is not None:
            self.held_bandwidth.fill_(self._bandwidth)

    def extra_repr(self) -> str:
        strength = f"{self._strength}={getattr(self, self._strength):g}"
        return strength if self.size is None else f"{strength}, size={self.size:g}"

    def _check_size(self, bandwidth: float | None) -> None:
        chebyshev = isinstance(self.cost, Chebyshev)
        if self.size is None and (bandwidth is None or chebyshev or self.norm != "linf"):
            raise InputError(
                f"{type(self).__name__} needs size=, the perturbation that you fear, such as "
                f"size=0.1. Only a {self._strength} can replace it, and not with norm= or "
                "cost='chebyshev'."
            )
        if chebyshev and self.norm != "linf":
            raise InputError("cost='chebyshev' has norm='linf'. For 'l2', use cost='gaussian'.")
        if self.size is not None and not chebyshev and self.cost != MoveCost():
            raise InputError(
                "size= works with cost='gaussian' or 'chebyshev'. With any other cost, pass a "
                f"{self._strength} instead."
            )

    def _bandwidth_for(self, x: Tensor) -> float | Tensor:
        """The bandwidth, without reading anything back from the device."""
        if self.held_bandwidth is None or self.size is None:
            return self._bandwidth
        if self.held_bandwidth.device != x.device:
            move_buffers(self, x.device)
        return self.held_bandwidth.nan_to_num(first_bandwidth(x, self.size, self.norm))

    def _search(self, model: Model, x: Tensor, y: Tensor, project: PerExample) -> Tensor:
        def score(z: Tensor) -> Tensor:
            return example_scores(self.loss_fn, model(z), y)

        def gain(z: Tensor) -> Tensor:
            return self._gain_from(score(z))

        options: dict[str, Any] = {"bandwidth": self._bandwidth_for(x), "steps": self.steps}
        if isinstance(self.cost, Chebyshev) and self.size is not None:
            return ascend_in_box(score, self._gain_from, x, project, size=self.size, **options)
        return ascend(gain, x, project, cost=self.cost, floor=self._floor(), **options)

    def _learn(self, z: Tensor, x: Tensor, constant: Tensor, guessing: Tensor) -> None:
        if self.held_bandwidth is not None and self.size is not None:
            present = self._bandwidth_for(x)
            wanted = next_bandwidth(present, z - x, self.size, self.norm)
            # A flatter model needs a wider kernel for the same moves, which flattens it further.
            safe = safe_bandwidth(present, x, self.size, self.norm, self._unit_of_gain(constant))
            self.held_bandwidth.copy_(torch.where(guessing, wanted.fmin(safe), wanted))
        if self._training_steps in _CHECKED_STEPS and not (self._warned or x.is_meta):
            self._warn_if_still(z, x)

    def _warn_if_still(self, z: Tensor, x: Tensor) -> None:
        move = float(norms_of(z - x).mean())
        spread = float(norms_of(x - x.mean(dim=0)).mean())
        # A small size is what the user asked for.
        least = _LEAST_MOVE * spread if self.size is None else 0.0
        if move <= least and self.steps > 0:
            self._warned = True
            warnings.warn(
                f"{self} moves the inputs by {move:.2g} on average, while they lie {spread:.2g} "
                f"from their mean, so this is close to plain training. {self._remedy}",
                ShiftproofWarning,
                stacklevel=2,
            )

    def _unit_of_gain(self, loss: Tensor) -> Tensor:
        """The change of the gain that matters, near this loss."""
        return torch.ones_like(loss)

    def _floor(self) -> float:
        """The gain at or below which it has no gradient."""
        return -math.inf

    @abstractmethod
    def _gain_from(self, scores: Tensor) -> Tensor: ...


class ARKS(Penalised):
    """Adversarially robust kernel smoothing (Zhu et al., arXiv:2102.08474).

    The loss of an example x is the largest loss(z)·exp(−cost(z, x)/bandwidth) that ascent finds,
    which is never below loss(x). The ascent runs on the logarithm. It warns if, some steps into
    training, the inputs hardly move or the model does hardly better than a guess.

    Parameters
    ----------
    bandwidth : float, optional
        In the units of the cost. Near zero this is plain training; larger values let inputs move
        farther. A Gaussian of standard deviation s has bandwidth 2s². See `suggest_bandwidth`.
    size : float, optional
        The perturbation that you fear. With the Gaussian cost, each training step then adjusts the
        bandwidth so that the moves keep this size on average, and ``bandwidth`` is only its start.
        While the objective is hardly below a constant prediction's loss, the bandwidth falls back
        to where such a move is dear. With the Chebyshev cost, no feature moves farther, and it is
        the default bandwidth.
    norm : {"linf", "l2"}, default="linf"
        Whether ``size`` is the change of each feature, or the Euclidean length of a move.
    cost : {"gaussian", "chebyshev", "laplacian"} or callable, default="gaussian"
        The squared Euclidean distance, the largest change of a feature, the city-block distance,
        or ``cost(z, x)`` with one value per example, which must be differentiable, never negative,
        and zero at z = x. Against a small change in every feature, use "chebyshev".
    steps : int, default=5
        Proposals of the ascent. Each costs one forward and one backward pass.
    bounds : (low, high), optional
        Numbers, or tensors that broadcast against the inputs. None means no limit.
    loss_fn : callable, optional
        ``loss_fn(outputs, y)``, unreduced and never negative. By default cross-entropy.
    reduction : {"mean", "none"}, default="mean"

    Examples
    --------
    >>> model, x, y = torch.nn.Linear(4, 3), torch.rand(8, 4), torch.randint(3, (8,))
    >>> loss = ARKS(size=0.1, bounds=(0, 1))(model, x, y)
    >>> bool(loss >= torch.nn.functional.cross_entropy(model(x), y))
    True
    """

    _strength = "bandwidth"
    _remedy = "Raise the bandwidth, as suggest_bandwidth would, or pass size= alone."

    def _gain_from(self, scores: Tensor) -> Tensor:
        return log_losses_from(self.loss_fn, scores)

    def _floor(self) -> float:
        # Just above the logarithm that a loss of zero is given in single precision.
        return -math.inf if self.loss_fn is None else -87.0

    def _surrogate(self, losses: Tensor, z: Tensor, x: Tensor) -> Tensor:
        if self.loss_fn is not None and losses.device.type == "cpu" and losses.min() < 0:
            raise InputError(
                f"loss_fn returned {losses.detach().min():g}, but ARKS takes the loss's logarithm. "
                "Use a loss that is never negative, or WRM."
            )
        return losses * torch.exp(-self.cost(z, x) / self._bandwidth_for(x))


class WRM(Penalised):
    """Wasserstein robust training: the largest loss(z) − ``penalty``·cost(z, x) that ascent finds.

    A smaller penalty lets inputs move farther; see `suggest_penalty`. It plays the part of
    1/bandwidth, and the other options are those of `ARKS`. The loss may be negative.

    Examples
    --------
    >>> model, x, y = torch.nn.Linear(4, 3), torch.rand(8, 4), torch.randint(3, (8,))
    >>> WRM(penalty=1.0, bounds=(0, 1))(model, x, y).backward()
    """

    _strength = "penalty"
    _remedy = "Lower the penalty, as suggest_penalty would, or pass size= alone."

    def __init__(
        self,
        penalty: float | None = None,
        *,
        size: float | None = None,
        norm: str = "linf",
        cost: str | CostFunction = "gaussian",
        steps: int = 5,
        bounds: Any = None,
        loss_fn: LossFunction | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            None if penalty is None else 1 / check_number(penalty, "penalty", exclusive=True),
            size=size,
            norm=norm,
            cost=cost,
            steps=steps,
            bounds=bounds,
            loss_fn=loss_fn,
            reduction=reduction,
        )

    @property
    def penalty(self) -> float:
        """The price of a unit of cost."""
        return 1 / self.bandwidth

    @penalty.setter
    def penalty(self, penalty: float) -> None:
        self.bandwidth = 1 / check_number(penalty, "penalty", exclusive=True)

    def _gain_from(self, scores: Tensor) -> Tensor:
        return losses_from(self.loss_fn, scores)

    def _unit_of_gain(self, loss: Tensor) -> Tensor:
        return loss.abs()

    def _surrogate(self, losses: Tensor, z: Tensor, x: Tensor) -> Tensor:
        return losses - self.cost(z, x) / self._bandwidth_for(x)
