"""Training on inputs that an adversary has moved: ARKS, WRM and PGD."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from .._errors import InputError
from .._validation import check_choice, check_count, check_number
from ._checks import check_batch
from ._example_losses import (
    LossFunction,
    Model,
    evaluating,
    example_losses,
    log_losses,
    log_odds_of_error,
    value_and_gradient,
)
from ._geometry import Bounds, CostFunction, as_cost, clip_norm, norms_of, per_example

PerExample: TypeAlias = Callable[[Tensor], Tensor]

# A step of this many √bandwidth is long enough. Near a zero of the loss, the gradient of its
# logarithm would ask for any length.
_LONGEST_STEP = 2.0


def _search_precision(x: Tensor) -> torch.autocast:
    """The caller's autocast, without its cache, and not to float16, where gradients underflow."""
    device = x.device.type if torch.amp.is_autocast_available(x.device.type) else "cpu"
    dtype = torch.get_autocast_dtype(device)
    enabled = torch.is_autocast_enabled(device) and (dtype != torch.float16 or x.dtype == dtype)
    # The cache would keep casts of the weights that were made without their gradients.
    return torch.autocast(device, dtype, enabled=enabled, cache_enabled=False)


class Adversarial(nn.Module, ABC):
    """Search for each example's worst input with the model frozen, then take the loss there."""

    def __init__(
        self, steps: int, bounds: Any, loss_fn: LossFunction | None, reduction: str
    ) -> None:
        super().__init__()
        self.steps = check_count(steps, "steps", low=0)
        self.bounds = Bounds(bounds)
        self.loss_fn = loss_fn
        self.reduction = check_choice(reduction, "reduction", ("mean", "none"))

    def forward(self, model: Model, x: Tensor, y: Tensor) -> Tensor:
        """The surrogate loss. Only this last pass runs in the model's own mode."""
        z = self.perturb(model, x, y)
        values = self._surrogate(example_losses(self.loss_fn, model(z), y), z, x.detach())
        return values.mean() if self.reduction == "mean" else values

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def perturb(self, model: Model, x: Tensor, y: Tensor) -> Tensor:
        """The worst inputs found, detached. No statistic, mode or gradient of the model changes."""
        check_batch(x, y)
        # The search needs gradients, which no tensor made in inference mode can give.
        with torch.inference_mode(False), torch.no_grad(), _search_precision(x):
            x, y = (each.clone() if each.is_inference() else each.detach() for each in (x, y))
            with evaluating(model) as frozen:
                return self._search(frozen, x, y, self.bounds.around(x))

    @abstractmethod
    def _search(self, model: Model, x: Tensor, y: Tensor, project: PerExample) -> Tensor: ...

    @abstractmethod
    def _surrogate(self, losses: Tensor, z: Tensor, x: Tensor) -> Tensor: ...


class Penalised(Adversarial):
    """The adversary maximises a gain − cost/``bandwidth``, by ascent that never goes down."""

    def __init__(
        self,
        bandwidth: float,
        *,
        cost: str | CostFunction = "gaussian",
        steps: int = 5,
        bounds: Any = None,
        loss_fn: LossFunction | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(steps, bounds, loss_fn, reduction)
        self.bandwidth = check_number(bandwidth, "bandwidth", exclusive=True)
        self.cost = as_cost(cost)

    def _ascend(self, gain: PerExample, x: Tensor, project: PerExample, floor: float) -> Tensor:
        """Each example accepts a step only if it does not lose, and otherwise halves its rate.

        Where the gain is at or below ``floor`` it has no gradient, and a random point is tried.
        """
        bandwidth = self.bandwidth
        z = x
        best, slope = value_and_gradient(gain, z)
        rate = torch.full_like(best, 0.5, dtype=x.dtype)
        for remaining in reversed(range(self.steps)):
            move = self.cost.step(z, x, bandwidth * slope, per_example(rate, x))
            stuck = best <= floor
            if floor > -math.inf:
                jump = torch.randn_like(x) * math.sqrt(bandwidth / x[0].numel())
                move = clip_norm(move, _LONGEST_STEP * math.sqrt(bandwidth))
                move = torch.where(per_example(stuck, x), jump, move)
            proposal = project(z + move)
            gains, slopes = (
                value_and_gradient(gain, proposal) if remaining else (gain(proposal), slope)
            )
            value = gains - self.cost(proposal, x) / bandwidth
            better = value >= best
            best = torch.where(better, value, best)
            z = torch.where(per_example(better, x), proposal, z)
            slope = torch.where(per_example(better, x), slopes, slope)
            rate = torch.where(stuck, rate, torch.where(better, 1.2 * rate, rate / 2))
        return z


class ARKS(Penalised):
    """Adversarially robust kernel smoothing (Zhu et al., arXiv:2102.08474).

    The loss of an example x is the largest loss(z)·exp(−cost(z, x)/bandwidth) that ascent finds,
    which is never below loss(x). The ascent runs on the logarithm.

    Parameters
    ----------
    bandwidth : float
        In the units of the cost. Near zero this is plain training; larger values let inputs move
        farther. A Gaussian of standard deviation s has bandwidth 2s².
    cost : {"gaussian", "laplacian"} or callable, default="gaussian"
        The squared Euclidean distance, the city-block distance, or ``cost(z, x)`` with one value
        per example, which must be differentiable, never negative, and zero at z = x.
    steps : int, default=5
        Proposals of the ascent. Each costs one forward and one backward pass.
    bounds : (low, high), optional
        Numbers, or tensors that broadcast against the inputs. None means no limit.
    loss_fn : callable, optional
        ``loss_fn(outputs, y)``, unreduced and never negative. By default cross-entropy.
    reduction : {"mean", "none"}, default="mean"

    Examples
    --------
    >>> model, x, y = nn.Linear(4, 3), torch.rand(8, 4), torch.randint(3, (8,))
    >>> loss = ARKS(bandwidth=0.5, bounds=(0, 1))(model, x, y)
    >>> bool(loss >= nn.functional.cross_entropy(model(x), y))
    True
    """

    def extra_repr(self) -> str:
        return f"bandwidth={self.bandwidth:g}"

    def _search(self, model: Model, x: Tensor, y: Tensor, project: PerExample) -> Tensor:
        # Just above the logarithm that a loss of zero is given in single precision.
        floor = -math.inf if self.loss_fn is None else -87.0
        return self._ascend(lambda z: log_losses(self.loss_fn, model(z), y), x, project, floor)

    def _surrogate(self, losses: Tensor, z: Tensor, x: Tensor) -> Tensor:
        if self.loss_fn is not None and losses.device.type == "cpu" and losses.min() < 0:
            raise InputError(
                f"loss_fn returned {losses.detach().min():g}, but ARKS takes the loss's logarithm. "
                "Use a loss that is never negative, or WRM."
            )
        return losses * torch.exp(-self.cost(z, x) / self.bandwidth)


class WRM(Penalised):
    """Wasserstein robust training: the largest loss(z) − ``penalty``·cost(z, x) that ascent finds.

    A smaller penalty lets inputs move farther. The options are those of `ARKS`: ``cost``,
    ``steps``, ``bounds``, ``loss_fn`` and ``reduction``. The loss may be negative.

    Examples
    --------
    >>> model, x, y = nn.Linear(4, 3), torch.rand(8, 4), torch.randint(3, (8,))
    >>> WRM(penalty=1.0, bounds=(0, 1))(model, x, y).backward()
    """

    def __init__(
        self,
        penalty: float,
        *,
        cost: str | CostFunction = "gaussian",
        steps: int = 5,
        bounds: Any = None,
        loss_fn: LossFunction | None = None,
        reduction: str = "mean",
    ) -> None:
        bandwidth = 1 / check_number(penalty, "penalty", exclusive=True)
        super().__init__(
            bandwidth, cost=cost, steps=steps, bounds=bounds, loss_fn=loss_fn, reduction=reduction
        )

    @property
    def penalty(self) -> float:
        """The price of a unit of cost."""
        return 1 / self.bandwidth

    @penalty.setter
    def penalty(self, penalty: float) -> None:
        self.bandwidth = 1 / check_number(penalty, "penalty", exclusive=True)

    def extra_repr(self) -> str:
        return f"penalty={self.penalty:g}"

    def _search(self, model: Model, x: Tensor, y: Tensor, project: PerExample) -> Tensor:
        return self._ascend(
            lambda z: example_losses(self.loss_fn, model(z), y), x, project, -math.inf
        )

    def _surrogate(self, losses: Tensor, z: Tensor, x: Tensor) -> Tensor:
        return losses - self.cost(z, x) / self.bandwidth


class PGD(Adversarial):
    """Adversarial training: the largest loss that projected steps find within a ball.

    Parameters
    ----------
    radius : float
        Of the ball around each input.
    norm : {"linf", "l2"}, default="linf"
    step_size : float, optional
        In that norm. By default 2.5·radius/steps.
    steps, bounds, loss_fn, reduction
        As for `ARKS`.

    Examples
    --------
    >>> model, x, y = nn.Linear(4, 3), torch.rand(8, 4), torch.randint(3, (8,))
    >>> moved = PGD(radius=0.1).perturb(model, x, y)
    >>> round(float((moved - x).abs().max()), 3)
    0.1
    """

    def __init__(
        self,
        radius: float,
        *,
        norm: str = "linf",
        steps: int = 5,
        step_size: float | None = None,
        bounds: Any = None,
        loss_fn: LossFunction | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(steps, bounds, loss_fn, reduction)
        self.radius = check_number(radius, "radius")
        self.norm = check_choice(norm, "norm", ("linf", "l2"))
        self.step_size = (
            None if step_size is None else check_number(step_size, "step_size", exclusive=True)
        )

    def extra_repr(self) -> str:
        return f"radius={self.radius:g}, norm={self.norm!r}"

    def _search(self, model: Model, x: Tensor, y: Tensor, project: PerExample) -> Tensor:
        def gain(z: Tensor) -> Tensor:
            # The log odds rise with cross-entropy, and their gradient never underflows.
            if self.loss_fn is None:
                return log_odds_of_error(model(z), y)
            return example_losses(self.loss_fn, model(z), y)

        if self.radius == 0:
            return x
        z = worst = x
        step_size = self.step_size or 2.5 * self.radius / max(self.steps, 1)
        best, slope = value_and_gradient(gain, z)
        for remaining in reversed(range(self.steps)):
            if self.norm == "linf":
                move = (z - x + step_size * slope.sign()).clamp(-self.radius, self.radius)
            else:
                unit = slope / per_example(norms_of(slope), x).clamp(min=torch.finfo(x.dtype).tiny)
                move = clip_norm(z - x + step_size * unit, self.radius)
            z = project(x + move)
            value, slope = value_and_gradient(gain, z) if remaining else (gain(z), slope)
            worst = torch.where(per_example(value > best, x), z, worst)
            best = torch.fmax(value, best)
        return worst

    def _surrogate(self, losses: Tensor, z: Tensor, x: Tensor) -> Tensor:
        return losses
