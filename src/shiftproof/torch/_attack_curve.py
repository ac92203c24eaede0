"""Error against the size of an attack."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._typing import Floats
from .._validation import check_vector
from ._adversarial import PGD
from ._example_losses import LossFunction, Model, batches, class_logits, evaluating, example_losses


@dataclass(frozen=True)
class AttackCurve:
    """Error rates, as fractions, or mean losses. A stronger attack could only raise them.

    Attributes
    ----------
    sizes : array
    clean : float
        Without an attack.
    white_box : array
        Under attacks computed on the model itself.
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
    step_size: float | None = None,
    bounds: Any = None,
    loss_fn: LossFunction | None = None,
    batch_size: int = 1024,
) -> AttackCurve:
    """Measure a model under `PGD` attacks of each size, white-box and transferred.

    Parameters
    ----------
    model : module or callable
        It runs in evaluation mode and is left unchanged.
    x, y : Tensor
    sizes : sequence of floats
        The radii of the attacks.
    source : module or callable, optional
        Another model on the same device, on which the transferred attacks are computed.
    loss_fn : callable, optional
        An unreduced loss to attack and report, instead of the error rate.
    norm, steps, step_size, bounds
        As for `PGD`.
    batch_size : int, default=1024

    Examples
    --------
    >>> model, x = torch.nn.Linear(4, 3), torch.rand(50, 4)
    >>> curve = attack_curve(model, x, model(x).argmax(dim=1), sizes=[0, 100])
    >>> curve.white_box
    array([0., 1.])
    """
    radii = check_vector(sizes if np.ndim(sizes) else [sizes], "sizes")
    attacks = [
        PGD(radius, norm=norm, steps=steps, step_size=step_size, bounds=bounds, loss_fn=loss_fn)
        for radius in radii
    ]
    clean = 0.0
    totals = np.zeros((2, len(radii)))
    with evaluating(model) as frozen, torch.no_grad():

        def losses(inputs: Tensor, targets: Tensor) -> Tensor:
            if loss_fn is not None:
                return example_losses(loss_fn, frozen(inputs), targets)
            return (class_logits(frozen(inputs)).argmax(dim=1) != targets.reshape(-1)).float()

        for inputs, targets in batches(model, x, y, batch_size):
            unmoved = losses(inputs, targets)
            clean += float(unmoved.sum())
            for j, attack in enumerate(attacks):
                # An attacker who sees the model can always leave an input alone.
                moved = losses(attack.perturb(frozen, inputs, targets), targets)
                totals[0, j] += float(torch.maximum(moved, unmoved).sum())
                if source is not None:
                    moved = losses(attack.perturb(source, inputs, targets), targets)
                    totals[1, j] += float(moved.sum())
    white_box, transferred = totals / len(x)
    return AttackCurve(radii, clean / len(x), white_box, None if source is None else transferred)
