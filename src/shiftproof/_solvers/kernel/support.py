"""Points beyond the data: given, drawn, or found where the loss rises above the majorant."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._errors import InputError
from ..._kernels.points import Points, Space
from ..._typing import Floats
from .sets import KernelBall

_NOISE = 0.5  # of each column's standard deviation, for perturbed points
_CANDIDATES = 2000
_ASCENT_STARTS = 100
_ASCENT_STEPS = 40


@dataclass(frozen=True, eq=False)
class Box:
    """A box of coordinates, with any of ``n_labels`` labels if there are some."""

    low: Floats
    high: Floats
    n_labels: int | None

    @classmethod
    def of(cls, ball: KernelBall, data: Points, space: Space) -> Self:
        """The ball's domain, with the range of the data wherever it says nothing."""
        ends = np.array([data.coordinates.min(axis=0), data.coordinates.max(axis=0)])
        if ball.domain is not None:
            given = np.array(ball.domain)
            if given.shape[1] in (1, space.columns):
                ends[:, : space.columns] = given
            elif given.shape == ends.shape:
                ends = space.encode(given[:, :-1], given[:, -1]).coordinates
            else:
                raise InputError(
                    f"domain has {given.shape[1]} entries a side, but there are {space.columns} "
                    "columns. Pass one number, or one per column."
                )
        return cls(ends[0], ends[1], None if space.classes is None else len(space.classes))

    def draw(self, count: int, rng: np.random.Generator, overshoot: float = 0.0) -> Points:
        """Uniform points. With ``overshoot`` they also land on the faces and corners."""
        shares = rng.uniform(-overshoot, 1 + overshoot, (count, len(self.low))).clip(0, 1)
        labels = None if self.n_labels is None else rng.integers(self.n_labels, size=count)
        return Points(self.low + shares * (self.high - self.low), labels)

    def clip(self, points: Points) -> Points:
        return Points(points.coordinates.clip(self.low, self.high), points.labels)


def extra_points(
    ball: KernelBall, data: Points, mix: Floats, space: Space, rng: np.random.Generator
) -> Points:
    """The points that the ball's ``support`` lists or asks for."""
    if not isinstance(ball.support, str):
        return space.encode(ball.support, ball.support_targets, ("support", "support_targets"))
    box = Box.of(ball, data, space)
    if ball.support == "uniform":
        return box.draw(ball.n_support, rng)
    drawn = data[rng.choice(len(data), ball.n_support, p=mix)]
    if ball.support == "perturbed":
        spread = np.sqrt(mix @ (data.coordinates - mix @ data.coordinates) ** 2)
        moves = _NOISE * spread * rng.standard_normal(drawn.coordinates.shape)
    else:
        partners = np.empty(len(drawn), dtype=np.intp)
        for label in [None] if drawn.labels is None else np.unique(drawn.labels):
            chances = mix if label is None else mix * (data.labels == label)
            rows = np.full(len(drawn), True) if label is None else drawn.labels == label
            partners[rows] = rng.choice(len(data), rows.sum(), p=chances / chances.sum())
        moves = rng.uniform(size=(len(drawn), 1)) * (data.coordinates[partners] - drawn.coordinates)
    points = Points(drawn.coordinates + moves, drawn.labels)
    return points if ball.domain is None else box.clip(points)


def find_peaks(
    function: Callable[[Points], Floats], box: Box, seeds: Points, rng: np.random.Generator
) -> tuple[Points, Floats]:
    """Distinct local maxima of ``function`` in the box and their values, highest first.

    Gradient ascent starts from the ``seeds`` and from the best of many random points.
    """
    drawn = box.draw(_CANDIDATES, rng, overshoot=0.25)
    best = np.argsort(-function(drawn))[:_ASCENT_STARTS]
    points = box.clip(seeds).join(drawn[best]).join(drawn[: _ASCENT_STARTS // 2])
    values = function(points)
    width = box.high - box.low
    lengths = np.full((len(points), 1), 0.05)
    for _ in range(_ASCENT_STEPS):
        slopes = _slopes(function, box, points, values)
        slopes /= np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), 1e-300)
        trial = box.clip(Points(points.coordinates + lengths * width * slopes, points.labels))
        reached = function(trial)
        better = (reached > values)[:, None]
        points = Points(np.where(better, trial.coordinates, points.coordinates), points.labels)
        values = np.maximum(reached, values)
        lengths = lengths * np.where(better, 1.5, 0.4)
    order = np.argsort(-values)
    cells = np.round((points.coordinates - box.low) / np.where(width > 0, width, 1), 3)
    if points.labels is not None:
        cells = np.column_stack([cells, points.labels])
    _, first_in_cell = np.unique(cells[order], axis=0, return_index=True)
    distinct = order[np.sort(first_in_cell)]
    return points[distinct], values[distinct]


def _slopes(
    function: Callable[[Points], Floats], box: Box, points: Points, values: Floats
) -> Floats:
    """Differences per unit of the box's width, without the parts that push out of it."""
    x = points.coordinates
    count, columns = points.coordinates.shape
    inward = np.where(x > (box.low + box.high) / 2, -1.0, 1.0)
    nudges = 1e-5 * (inward * (box.high - box.low))[:, :, None] * np.eye(columns)
    labels = None if points.labels is None else np.repeat(points.labels, columns)
    nudged = function(Points((x[:, None] + nudges).reshape(-1, columns), labels))
    slopes = inward * (nudged.reshape(count, columns) - values[:, None])
    outward = ((x <= box.low) & (slopes < 0)) | ((x >= box.high) & (slopes > 0))
    return np.where(outward, 0, slopes)
