"""Error against the size of an attack."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._errors import ShiftproofWarning
from .._kernels.points import as_generator
from .._typing import Floats
from .._validation import check_choice, check_count, check_number, check_vector
from ._attack import Attack
from ._example_losses import LossFunction
from ._frozen import Model, batches, searching
from ._geometry import NORMS, Bounds

_TOLERATED_SHARE = 0.01  # of examples without a gradient, which can hide one point of error


@dataclass(frozen=True)
class AttackCurve:
    """Error rates, as fractions, or mean losses. A stronger attack could only raise them.

    Attributes
    ----------
    sizes : array
    clean : float
        Without an attack.
    white_box : array
        Under the worst of all attacks, which are computed on the model itself or transferred.
    transferred : array or None
        Under attacks computed on the source model. They flatter a model: read both.
    """

    sizes: Floats
    clean: float
    white_box: Floats
    transferred: Floats | None

    def __str__(self) -> str:
        columns = {"size": self.sizes, **self._curves()}
        rows = ([f"{value:.4g}" for value in row] for row in zip(*columns.values(), strict=True))
        return "\n".join("".join(f"{cell:>13}" for cell in row) for row in [columns, *rows])

    def plot(self, ax: Any = None, *, label: str = "") -> Any:
        """Draw the curves in one colour on Matplotlib axes, and return those."""
        from matplotlib import pyplot

        ax = ax or pyplot.subplots()[1]
        colour = None
        for (name, values), style in zip(self._curves().items(), ("o-", "o--"), strict=False):
            (line,) = ax.plot(
                self.sizes, values, style, color=colour, label=f"{label} {name}".strip()
            )
            colour = line.get_color()
        ax.set(xlabel="attack size", ylabel="risk under attack")
        ax.legend()
        return ax

    def _curves(self) -> dict[str, Floats]:
        curves = {"white-box": self.white_box, "transferred": self.transferred}
        return {name: values for name, values in curves.items() if values is not None}


def attack_curve(
    model: Model,
    x: Tensor,
    y: Tensor,
    *,
    sizes: Sequence[float] | Floats,
    source: Model | None = None,
    norm: str = "linf",
    steps: int = 15,
    restarts: int = 9,
    step_size: float | None = None,
    bounds: Any = None,
    loss_fn: LossFunction | None = None,
    batch_size: int = 1024,
    random_state: int | None = 0,
) -> AttackCurve:
    """Measure a model under attacks of each size, white-box and transferred.

    The attack is projected gradient ascent. Its first run starts at the input and raises the loss.
    Each further run starts at a random point and aims at one wrong class, the likeliest first. An
    example counts as an error if any run fools the model, at this size or a smaller one.

    Parameters
    ----------
    model : module or callable
        It runs in evaluation mode and is left unchanged.
    x, y : Tensor
        The search runs in at least float32. The model gets inputs of the type of ``x``.
    sizes : sequence of floats
        The radii of the attacks.
    source : module or callable, optional
        Another model on the same device. The transferred attack is the first run, on that model.
    steps : int, default=15
        Of each run.
    restarts : int, default=9
        The number of further runs. They skip the examples that are already fooled.
    step_size : float, optional
        Of a run's first step, from which the steps shrink evenly. By default the attack's size.
    loss_fn : callable, optional
        An unreduced loss for all runs to raise. It is reported instead of the error rate.
    norm, bounds
        As for `PGD`.
    batch_size : int, default=1024
    random_state : int or None, default=0
        Seeds the starts. PyTorch's own generator is not used.

    Warns
    -----
    ShiftproofWarning
        If the model has no gradient at many examples that withstood the attack.

    Examples
    --------
    >>> model, x = torch.nn.Linear(4, 3), torch.rand(50, 4)
    >>> curve = attack_curve(model, x, model(x).argmax(dim=1), sizes=[0, 100])
    >>> curve.white_box
    array([0., 1.])
    """
    radii = check_vector(sizes if np.ndim(sizes) else [sizes], "sizes")
    check_number(radii.min(), "sizes")
    if step_size is not None:
        step_size = check_number(step_size, "step_size", exclusive=True)
    attack = Attack(
        norm=check_choice(norm, "norm", NORMS),
        steps=check_count(steps, "steps", low=0),
        restarts=check_count(restarts, "restarts", low=0),
        step_size=step_size,
        bounds=Bounds(bounds),
        loss_fn=loss_fn,
        generator=torch.Generator().manual_seed(int(as_generator(random_state).integers(2**62))),
    )
    clean = 0.0
    masked = 0
    totals = np.zeros((2, len(radii)))
    for batch in batches(model, x, y, batch_size):
        with searching(model, batch[0]) as frozen:
            inputs, targets = (each.detach().clone() for each in batch)
            worst = attack.risks(frozen, inputs, targets)
            clean += float(worst.sum())
            for j in np.argsort(radii):
                radius = float(radii[j])
                if source is not None:
                    moved = attack.transfer(source, inputs, targets, radius)
                    transferred = attack.risks(frozen, moved, targets)
                    totals[1, j] += float(transferred.sum())
                    worst = torch.fmax(worst, transferred)
                worst = attack.worsen(frozen, inputs, targets, radius, worst)
                totals[0, j] += float(worst.sum())
            if loss_fn is None and radii.max() > 0:
                masked += int((attack.is_flat(frozen, inputs, targets) & (worst == 0)).sum())
    if masked > _TOLERATED_SHARE * len(x):
        warnings.warn(
            f"The model has no gradient at {masked} of {len(x)} examples that withstood the "
            "attack, so its true error may be far higher. Attack its logits, without rounding or "
            "saturated layers, or pass a smooth copy of it as source=.",
            ShiftproofWarning,
            stacklevel=2,
        )
    white_box, transfers = totals / len(x)
    return AttackCurve(radii, clean / len(x), white_box, None if source is None else transfers)
