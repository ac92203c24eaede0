"""The attack that judges a model: projected gradient ascent, targeted and from random starts."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ._ascent import ascend_in_ball
from ._example_losses import (
    LossFunction,
    at_least_float32,
    class_logits,
    example_losses,
    example_scores,
    log_odds_of_error,
    value_and_gradient,
)
from ._frozen import Model, evaluating
from ._geometry import Bounds, round_toward, unit_steps


@dataclass(frozen=True)
class Attack:
    """The settings of `attack_curve`. The methods take frozen models."""

    norm: str
    steps: int
    restarts: int
    step_size: float | None
    bounds: Bounds
    loss_fn: LossFunction | None
    generator: torch.Generator

    def risks(self, model: Model, x: Tensor, y: Tensor) -> Tensor:
        """Each example's loss, or without ``loss_fn`` 1 for an error and otherwise 0."""
        outputs = model(x)
        if self.loss_fn is not None:
            return example_losses(self.loss_fn, outputs, y)
        broken = log_odds_of_error(outputs, y).isnan()
        wrong = class_logits(outputs).argmax(dim=1) != y.reshape(-1)
        return (wrong | broken).float()

    def worsen(self, model: Model, x: Tensor, y: Tensor, radius: float, risks: Tensor) -> Tensor:
        """Each example's highest risk within ``radius``, given ``risks`` that were found before."""
        risks = risks.clone()
        rivals = None if self.loss_fn is not None else _rivals(model(x), y)
        for run in range(self.restarts + 1):
            rows = torch.ones_like(risks, dtype=torch.bool) if rivals is None else risks == 0
            if radius == 0 or not rows.any():
                break
            start = self._random_point(x, radius, outermost=run % 2 == 0) if run else x
            aims = rivals[:, (run - 1) % rivals.shape[1]] if run and rivals is not None else None
            moved = self._run(model, x, y, radius, start, aims, rows)
            risks[rows] = torch.fmax(risks[rows], self.risks(model, moved, y[rows]))
        return risks

    def transfer(self, source: Model, x: Tensor, y: Tensor, radius: float) -> Tensor:
        """The inputs within ``radius`` with the highest loss under another model."""
        with evaluating(source) as frozen:
            return self._run(frozen, x, y, radius, x, None, slice(None)) if radius else x

    def is_flat(self, model: Model, x: Tensor, y: Tensor) -> Tensor:
        """Whether each example's gradient is zero."""
        _, slope = value_and_gradient(lambda z: example_scores(self.loss_fn, model(z), y), x)
        return (slope == 0).reshape(len(x), -1).all(dim=1)

    def _run(
        self,
        model: Model,
        x: Tensor,
        y: Tensor,
        radius: float,
        start: Tensor,
        aims: Tensor | None,
        rows: Tensor | slice,
    ) -> Tensor:
        """Raise the loss of some ``rows``, or the lead of the classes ``aims`` over their own."""
        project = self.bounds.around(x, rows)
        x, y = x[rows], y[rows]
        pairs = None if aims is None else torch.stack([aims[rows], y.reshape(-1).long()], dim=1)

        def gain(z: Tensor) -> Tensor:
            outputs = model(round_toward(z, x))
            if pairs is None:
                return example_scores(self.loss_fn, outputs, y)
            aimed, own = class_logits(outputs).gather(1, pairs).unbind(dim=1)
            return aimed - own

        first = self.step_size or radius
        lengths = [first * (1 - step / self.steps) for step in range(self.steps)]
        origin = at_least_float32(x)
        start = project(start[rows].to(origin))
        moved = ascend_in_ball(gain, origin, start, project, radius, self.norm, lengths)
        return round_toward(moved, x)

    def _random_point(self, x: Tensor, radius: float, *, outermost: bool) -> Tensor:
        """A point of the ball. The outermost ones leave a flat spot; others find narrow slopes."""
        origin = at_least_float32(x)
        noise = 2 * torch.rand(x.shape, generator=self.generator, device="cpu").to(origin) - 1
        moves = unit_steps(noise, self.norm)
        return origin + radius * (moves if outermost else moves * noise.abs())


def _rivals(outputs: Tensor, y: Tensor) -> Tensor:
    """Each example's wrong classes, from the likeliest on."""
    order = class_logits(outputs).argsort(dim=1, descending=True)
    return order[order != y.reshape(-1, 1)].reshape(len(order), -1)
