"""Where inputs may go, and what moving them costs. The first axis counts the examples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .._errors import InputError
from .._validation import check_choice

CostFunction: TypeAlias = Callable[[Tensor, Tensor], Tensor]
PerExample: TypeAlias = Callable[[Tensor], Tensor]

NORMS = ("linf", "l2")


def per_example(values: Tensor, like: Tensor) -> Tensor:
    """One value per example, shaped to broadcast against ``like``."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def norms_of(moves: Tensor) -> Tensor:
    """Each example's Euclidean norm."""
    norms: Tensor = torch.linalg.vector_norm(moves.reshape(len(moves), -1), dim=1)
    return norms


def dots(a: Tensor, b: Tensor) -> Tensor:
    """Each example's inner product."""
    return (a * b).reshape(len(a), -1).sum(dim=1)


def clip_norm(moves: Tensor, limit: float | Tensor) -> Tensor:
    """Scale down the moves that are longer than ``limit``."""
    lengths = norms_of(moves).clamp(min=1e-30)
    factors = (limit / lengths).clamp(max=1)
    return moves * per_example(factors, moves).to(moves)


def unit_steps(slope: Tensor, norm: str) -> Tensor:
    """The moves of length 1 in ``norm`` that gain most along ``slope``, or 0 where it is 0."""
    if norm == "linf":
        return slope.sign()
    # The squares of a saturated model's gradient would underflow.
    largest = slope.abs().reshape(len(slope), -1).amax(dim=1)
    scaled = slope / per_example(largest.masked_fill(largest == 0, 1), slope)
    return scaled / per_example(norms_of(scaled).clamp(min=1), slope)


def round_toward(z: Tensor, x: Tensor) -> Tensor:
    """``z`` in the precision of ``x``, with no feature farther from it. Gradients pass through."""
    if z.dtype == x.dtype:
        return z
    nearest = z.to(x.dtype)
    with torch.no_grad():
        beyond = (nearest.to(z.dtype) - x).abs() > (z - x).abs()
        correction = torch.where(beyond, nearest.nextafter(x) - nearest, 0)
    return nearest + correction


class Bounds:
    """A box for the inputs. Each end is a number, None, or a tensor that broadcasts."""

    def __init__(self, bounds: Any) -> None:
        self._ends = None
        self._converted: dict[tuple[torch.device, torch.dtype], tuple[Tensor, Tensor]] = {}
        if bounds is None:
            return
        try:
            low, high = (
                _on_host(no_limit if end is None else end)
                for end, no_limit in zip(bounds, (-torch.inf, torch.inf), strict=True)
            )
            valid = bool((low <= high).all())
        except (TypeError, ValueError, RuntimeError):
            valid = False
        if not valid:
            raise InputError(f"bounds={bounds!r} is not valid. Pass (low, high), such as (0, 1).")
        self._ends = low, high

    def around(self, x: Tensor, rows: Tensor | slice = slice(None)) -> PerExample:
        """The projection onto the box, for ``x[rows]``. Only the first batch is checked."""
        if self._ends is None:
            return lambda z: z
        # Keeping the converted ends avoids a transfer in every step.
        key = x.device, x.dtype
        if key not in self._converted:
            low, high = (end.to(x.dtype).to(x.device) for end in self._ends)
            _check_inside(x, low, high)
            self._converted[key] = low, high
        # An end may differ from example to example.
        low, high = (
            end[rows] if end.ndim == x.ndim and len(end) > 1 else end
            for end in self._converted[key]
        )
        return lambda z: z.clamp(low, high)


def _on_host(end: Any) -> Tensor:
    """An end of the bounds in float64, which Apple's GPUs cannot hold."""
    values = end.detach().cpu() if isinstance(end, Tensor) else end
    return torch.as_tensor(values, dtype=torch.float64, device="cpu")


def _check_inside(x: Tensor, low: Tensor, high: Tensor) -> None:
    for end in (low, high):
        axes = zip(end.shape[::-1], x.shape[::-1], strict=False)
        if end.ndim > x.ndim or any(own not in (1, needed) for own, needed in axes):
            raise InputError(
                f"bounds has an end of shape {tuple(end.shape)}, but x has {tuple(x.shape)}. Pass "
                "numbers, or tensors that broadcast, such as (3, 1, 1) for colour channels."
            )
    if ((x < low - 1e-5) | (x > high + 1e-5)).any():
        raise InputError(
            f"x ranges from {x.min():g} to {x.max():g}, which is outside bounds. "
            "Give the bounds in the units that the model sees, after any normalisation."
        )


@dataclass(frozen=True)
class MoveCost:
    """The cost c(z, x) of a move: here its squared length, which makes the kernel Gaussian."""

    def __call__(self, z: Tensor, x: Tensor) -> Tensor:
        return (z - x).square().reshape(len(x), -1).sum(dim=1)

    def step(self, z: Tensor, x: Tensor, gradient: Tensor, rate: Tensor) -> Tensor:
        """The move from ``z`` up the function with the slope ``gradient`` − ∇c, by ``rate``/2."""
        return rate * (gradient / 2 - (z - x))


@dataclass(frozen=True)
class Distance(MoveCost):
    """The city-block distance, which makes the kernel Laplacian."""

    def __call__(self, z: Tensor, x: Tensor) -> Tensor:
        return (z - x).abs().reshape(len(x), -1).sum(dim=1)

    def step(self, z: Tensor, x: Tensor, gradient: Tensor, rate: Tensor) -> Tensor:
        # A proximal step, since the distance has a kink where every ascent starts.
        away = z - x + rate * gradient / 2
        return x + away.sign() * (away.abs() - rate / 2).clamp(min=0) - z


@dataclass(frozen=True)
class Chebyshev(MoveCost):
    """The largest change of any feature. It has its own search, `ascend_in_box`."""

    def __call__(self, z: Tensor, x: Tensor) -> Tensor:
        return (z - x).abs().reshape(len(x), -1).amax(dim=1)


@dataclass(frozen=True)
class CustomCost(MoveCost):
    """The user's ``function(z, x)``."""

    function: CostFunction

    def __call__(self, z: Tensor, x: Tensor) -> Tensor:
        costs = self.function(z, x)
        if costs.shape != (len(x),):
            raise InputError(
                f"cost returned shape {tuple(costs.shape)}. Return one number per example."
            )
        return costs

    def step(self, z: Tensor, x: Tensor, gradient: Tensor, rate: Tensor) -> Tensor:
        with torch.enable_grad():
            point = z.detach().requires_grad_()
            (slope,) = torch.autograd.grad(self(point, x).sum(), point)
        return rate * (gradient - slope.nan_to_num(0, 0, 0)) / 2


def as_cost(cost: str | CostFunction) -> MoveCost:
    """The cost for a kernel's name or a function."""
    if callable(cost):
        return CustomCost(cost)
    named = {"gaussian": MoveCost(), "laplacian": Distance(), "chebyshev": Chebyshev()}
    return named[check_choice(cost, "cost", named)]
