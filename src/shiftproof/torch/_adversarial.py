"""Training on inputs that an adversary has moved, and its simplest case, PGD."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from .._validation import check_choice, check_count, check_number
from ._checks import check_batch
from ._example_losses import (
    LossFunction,
    Model,
    evaluating,
    example_losses,
    example_scores,
    value_and_gradient,
)
from ._geometry import NORMS, Bounds, PerExample, clip_norm, norms_of, per_example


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
        if self.training:
            self._learn(z, x.detach())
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

    def _learn(self, z: Tensor, x: Tensor) -> None:
        """Take note of where a training step moved the inputs."""

    @abstractmethod
    def _search(self, model: Model, x: Tensor, y: Tensor, project: PerExample) -> Tensor: ...

    @abstractmethod
    def _surrogate(self, losses: Tensor, z: Tensor, x: Tensor) -> Tensor: ...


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
        self.norm = check_choice(norm, "norm", NORMS)
        self.step_size = (
            None if step_size is None else check_number(step_size, "step_size", exclusive=True)
        )

    def extra_repr(self) -> str:
        return f"radius={self.radius:g}, norm={self.norm!r}"

    def _search(self, model: Model, x: Tensor, y: Tensor, project: PerExample) -> Tensor:
        def gain(z: Tensor) -> Tensor:
            return example_scores(self.loss_fn, model(z), y)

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
