"""Kernel DRO for networks, by random features and a stochastic method."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._errors import InputError
from .._kernels.factors import fourier_basis
from .._kernels.kernels import Gaussian
from .._kernels.points import as_generator
from .._validation import check_count, check_number
from ._checks import check_batch, check_tensor, move_buffers
from ._example_losses import LossFunction, example_losses
from ._frozen import Model, evaluating
from ._geometry import Bounds
from ._ranks import total, with_value, world_size


class KernelDRO(nn.Module):
    """Train against all distributions within an MMD ball (Zhu et al., arXiv:2006.06981).

    The module holds a majorant f₀ + f of the loss, where f is a sum of random Fourier features of
    a Gaussian kernel on the inputs. Each call in training mode measures the mean amount by which
    the loss exceeds it, on the batch and on randomly moved copies. If that is within a falling
    tolerance, the majorant steps down its objective f₀ + mean f(x) + radius·‖f‖. Otherwise it
    steps up, and the returned loss has the gradient that lowers the excess in the model.

    The value returned is that objective plus the excess. It certifies nothing. The majorant
    moves itself: give your optimiser only the model's parameters.

    Parameters
    ----------
    radius : float
        Of the MMD ball. From √2 on it holds every distribution.
    sample : Tensor
        Some inputs, the same on every rank. They give the inputs' size and the bandwidth.
    noise : float, optional
        The copies move uniformly by up to this much in each feature.
    augment : callable, optional
        ``augment(x)`` returns a randomly changed batch with the same labels, such as rotated
        images. It makes the copies, before any ``noise``. Give it, ``noise``, or both.
    embed : module or callable, optional
        A fixed map from inputs to features, such as a trained network without its last layer. The
        kernel then compares these. It runs in evaluation mode, on the inputs' device.
    copies : int, default=4
        Moved copies of each example in each step.
    bandwidth : float, optional
        Of the kernel exp(−‖x−z‖²/bandwidth). By default the sample's median squared distance.
    rank : int, default=500
        The number of Fourier features.
    step_size, tolerance : float, default=0.1
        In units of the loss. At step t both are divided by √t.
    bounds, loss_fn
        As for `ARKS`.
    sync : bool, default=True
        As for `RobustLoss`.
    random_state : int, default=0
        Seeds the features. The copies come from PyTorch's generator.

    Attributes
    ----------
    feasible : Tensor
        Whether the last step was within tolerance. The method's theory is about the mean of the
        model over such steps, which `torch.optim.swa_utils.AveragedModel` can keep.

    Examples
    --------
    >>> model, x, y = nn.Linear(4, 3), torch.rand(8, 4), torch.randint(3, (8,))
    >>> KernelDRO(0.1, sample=x, noise=0.2, bounds=(0, 1))(model, x, y).backward()
    """

    frequencies: Tensor
    phases: Tensor
    coefficients: Tensor
    level: Tensor
    steps: Tensor
    feasible: Tensor

    def __init__(
        self,
        radius: float,
        *,
        sample: Tensor,
        noise: float | None = None,
        augment: Callable[[Tensor], Tensor] | None = None,
        embed: Model | None = None,
        copies: int = 4,
        bandwidth: float | None = None,
        rank: int = 500,
        step_size: float = 0.1,
        tolerance: float = 0.1,
        bounds: Any = None,
        loss_fn: LossFunction | None = None,
        sync: bool = True,
        random_state: int = 0,
    ) -> None:
        super().__init__()
        self.radius = check_number(radius, "radius")
        if noise is None and augment is None:
            raise InputError("KernelDRO needs moved copies of the inputs. Pass noise= or augment=.")
        self.noise = 0.0 if noise is None else check_number(noise, "noise")
        for name, function in {"augment": augment, "embed": embed}.items():
            if function is not None and not callable(function):
                raise InputError(f"{name}={function!r} is not valid. Pass a function of a batch.")
        self.augment = augment
        self.embed = embed
        self.copies = check_count(copies, "copies", low=0)
        self.step_size = check_number(step_size, "step_size", exclusive=True)
        self.tolerance = check_number(tolerance, "tolerance", exclusive=True)
        self.bounds = Bounds(bounds)
        self.loss_fn = loss_fn
        self.sync = sync
        check_tensor(sample, "sample")
        self._input_size = math.prod(sample.shape[1:])
        points = self._embedded(sample).detach().cpu().double().numpy()
        self.bandwidth = check_number(Gaussian(bandwidth).fit(points).bandwidth, "bandwidth")
        count = check_count(rank, "rank")
        rng = as_generator(random_state)
        frequencies, phases = fourier_basis(self.bandwidth, points.shape[1], count, rng)
        self.register_buffer("frequencies", torch.tensor(frequencies, dtype=torch.float32))
        self.register_buffer("phases", torch.tensor(phases, dtype=torch.float32))
        self.register_buffer("coefficients", torch.zeros(count))
        self.register_buffer("level", torch.zeros(()))
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))
        self.register_buffer("feasible", torch.tensor(False))

    def forward(self, model: Model, x: Tensor, y: Tensor) -> Tensor:
        """The majorant's objective plus the mean excess of the loss over it."""
        check_batch(x, y)
        if x[0].numel() != self._input_size:
            raise InputError(
                f"x has {x[0].numel()} features, but sample had {self._input_size}. "
                "Pass a sample of the inputs that the model sees."
            )
        if self.level.device != x.device:
            move_buffers(self, x.device)
        points = torch.cat([x, self._moved_copies(x.detach())])
        losses = example_losses(self.loss_fn, model(points), torch.cat([y] * (self.copies + 1)))
        with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
            parts, value = self._step(self._features(points), losses.detach(), len(x))
        return with_value((parts * losses).sum(), value)

    def extra_repr(self) -> str:
        return f"radius={self.radius:g}, noise={self.noise:g}, bandwidth={self.bandwidth:g}"

    def majorant(self, x: Tensor) -> Tensor:
        """f₀ + f at some inputs."""
        return self.level + self._features(x) @ self.coefficients

    def _moved_copies(self, x: Tensor) -> Tensor:
        copies = x.repeat(self.copies, *[1] * (x.ndim - 1))
        if self.augment is not None and self.copies:
            # Many augmentations draw one change for a whole batch, so each copy gets its own call.
            pieces = [self.augment(piece) for piece in copies.split(len(x))]
            if any(getattr(piece, "shape", None) != x.shape for piece in pieces):
                raise InputError(f"augment must return a tensor of shape {tuple(x.shape)}, like x.")
            copies = torch.cat(pieces)
        if self.noise:
            copies = copies + self.noise * (2 * torch.rand_like(copies) - 1)
        return self.bounds.around(x)(copies)

    def _embedded(self, x: Tensor) -> Tensor:
        if self.embed is None:
            return x.reshape(len(x), -1)
        with evaluating(self.embed) as frozen, torch.no_grad():
            return frozen(x).reshape(len(x), -1)

    def _features(self, x: Tensor) -> Tensor:
        angles = self._embedded(x).to(self.phases.dtype) @ self.frequencies + self.phases
        return math.sqrt(2 / len(self.phases)) * angles.cos()

    def _step(self, features: Tensor, losses: Tensor, n_data: int) -> tuple[Tensor, Tensor]:
        """Move the majorant. Returns the weight of each loss in the gradient, and the value."""
        weights = self.coefficients
        ranks = world_size(self.sync and self.training)
        excess = (losses.to(features) - self.level - features @ weights).clamp(min=0)
        above = (excess > 0).to(features)
        scalars = torch.stack([excess.sum(), above.sum(), torch.ones_like(above).sum()])
        sums = torch.cat([scalars, above @ features, (self.copies + 1) * features[:n_data].sum(0)])
        sums = total(sums, ranks)
        means = sums / sums[2]
        ascent, embedding = means[3:].chunk(2)
        norm = torch.linalg.vector_norm(weights)
        value = self.level + embedding @ weights + self.radius * norm + means[0]
        parts = ranks * above / sums[2]
        if not self.training:
            return parts, value
        decay = self.steps.add_(1).rsqrt()
        feasible = means[0] <= self.tolerance * decay
        descent = -embedding - self.radius * weights / norm.clamp(min=1e-30)
        weights.add_(self.step_size * decay * torch.where(feasible, descent, ascent))
        self.level.add_(self.step_size * decay * torch.where(feasible, -1.0, means[1]))
        self.feasible.copy_(feasible)
        return parts * ~feasible, value
