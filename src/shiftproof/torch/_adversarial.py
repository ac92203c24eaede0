"""Training on inputs that an adversary has moved, and its simplest case, PGD."""

import warnings
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from .._errors import CollapseWarning
from .._validation import check_choice, check_count, check_number
from ._ascent import ascend_in_ball
from ._checks import check_batch
from ._collapse import constant_loss, is_guessing
from ._example_losses import LossFunction, at_least_float32, example_losses, example_scores
from ._frozen import Model, searching
from ._geometry import NORMS, Bounds, PerExample, round_toward

# The steps before each of these are judged together, since each look at them stalls a device.
_JUDGED_STEPS = (250, 2500)
_COUNTED_STEPS = 50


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
        self._training_steps = 0
        self._guesses: list[Tensor] = []

    def forward(self, model: Model, x: Tensor, y: Tensor) -> Tensor:
        """The surrogate loss. Only this last pass runs in the model's own mode."""
        z = self.perturb(model, x, y)
        outputs = model(z)
        values = self._surrogate(example_losses(self.loss_fn, outputs, y), z, x.detach())
        if self.training:
            self._observe(z, x.detach(), y, outputs.detach(), values.detach())
        return values.mean() if self.reduction == "mean" else values

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def perturb(self, model: Model, x: Tensor, y: Tensor) -> Tensor:
        """The worst inputs found, detached. No statistic, mode or gradient of the model changes."""
        check_batch(x, y)
        with searching(model, x) as frozen:
            # The search needs gradients, which no tensor made in inference mode can give.
            x, y = (each.clone() if each.is_inference() else each.detach() for each in (x, y))

            def rounded(z: Tensor) -> Tensor:
                return frozen(round_toward(z, x))

            # In half precision, small steps would be lost to rounding.
            z = self._search(rounded, at_least_float32(x), y, self.bounds.around(x))
            return round_toward(z, x)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _observe(self, z: Tensor, x: Tensor, y: Tensor, outputs: Tensor, values: Tensor) -> None:
        """Take note of a training step."""
        self._training_steps += 1
        constant = constant_loss(self.loss_fn, outputs, y)
        # One example is its own mean output.
        guessing = is_guessing(values.mean(), constant) & (len(x) > 1)
        self._learn(z, x, constant, guessing)
        if any(0 <= step - self._training_steps < _COUNTED_STEPS for step in _JUDGED_STEPS):
            self._guesses.append(guessing)
        if self._training_steps in _JUDGED_STEPS and not x.is_meta:
            self._warn_if_guessing()

    def _warn_if_guessing(self) -> None:
        count = sum(map(bool, self._guesses))
        self._guesses.clear()
        if count > _COUNTED_STEPS / 3:
            warnings.warn(
                f"In {count} of the {_COUNTED_STEPS} steps up to step {self._training_steps}, the "
                f"objective of {self} was hardly below the loss of a constant guess, so its moves "
                "may be too large for the classes. Fear a smaller size or, if the model only "
                "learns slowly, train it plainly first.",
                CollapseWarning,
                stacklevel=2,
            )

    def _learn(self, z: Tensor, x: Tensor, constant: Tensor, guessing: Tensor) -> None:
        """Adapt to the moves, given a ``constant`` prediction's loss and whether it is as good."""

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
        step_size = self.step_size or 2.5 * self.radius / max(self.steps, 1)
        return ascend_in_ball(gain, x, x, project, self.radius, self.norm, [step_size] * self.steps)

    def _surrogate(self, losses: Tensor, z: Tensor, x: Tensor) -> Tensor:
        return losses
