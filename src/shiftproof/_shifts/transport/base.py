"""What the shifts that move rows have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ..._errors import InputError
from ..._losses.base import Loss
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.program.expression import Node
from ..._solvers.program.linear import ProgramModel, ProgramTask, fit_task, judge_task
from ..._solvers.sample import Sample
from ..._solvers.smoothing import Unshifted
from ..._spelling import option
from ..._typing import Floats
from ..base import Shift, fit_mixes
from ..options import positions_of


@dataclass(frozen=True)
class Transport(Shift, ABC):
    """A shift whose worst case depends on the model, and not only on its losses."""

    kind = "transport"
    needs_model = True

    @abstractmethod
    def task(self, rows: Sample, loss: Loss) -> ProgramTask:
        """The worst case of a linear model on these rows, for the solver."""

    @property
    def default_by(self) -> str | None:
        return None

    @property
    def is_plain(self) -> bool:
        return self.size == 0

    def fit_linear(self, rows: Sample, loss: Loss, path: Sequence[Settings]) -> Iterator[LinearFit]:
        self.check_loss(loss)
        if self.is_plain:
            return fit_mixes(Unshifted(), rows, loss, path)
        return fit_task(self.task(rows, loss), path)

    def linear_risk(self, rows: Sample, loss: Loss, coef: Floats, intercept: Floats) -> float:
        return judge_task(self.moving_task(rows, loss), coef, intercept).value

    def moving_task(self, rows: Sample, loss: Loss) -> ProgramTask:
        self.check_loss(loss)
        return (
            ProgramTask(rows, loss, ProgramModel.mean_loss)
            if self.is_plain
            else self.task(rows, loss)
        )

    def check_loss(self, loss: Loss) -> None:
        """Refuse a loss for which the worst case has no exact form."""
        if not loss.closed_form:
            raise InputError(
                f"{option('loss', loss.name)} has no closed form when features move. Use another "
                "loss or, in Python, MMD(radius, support='perturbed') or shiftproof.torch."
            )

    def default_radii(self) -> NoReturn:
        raise InputError(f"The radius of '{self}' is in the features' units. Pass radii=.")

    def worst_case(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refuse, with a pointer to what works."""
        raise InputError(
            f"'{self}' moves features, so its worst case needs a model and not only losses. Fit "
            "a linear estimator with this shift, or judge a fitted one with shiftproof.certify or "
            "shiftproof.worst_case_rows."
        )

    def _task(
        self, rows: Sample, loss: Loss, risk: Callable[[ProgramModel], Node], distance: float
    ) -> ProgramTask:
        """The task for ``risk``, with the shift's fixed columns checked and located."""
        named = getattr(self, "fixed", ())
        if named and rows.basis is not None:
            raise InputError(
                f"{option('shift', str(self))} fixes columns, but a kernel model's rows move in "
                "the kernel's distance, which has none. Leave out fixed=, or use a linear model."
            )
        n_features = rows.X.shape[1]
        fixed = positions_of(named, [None] * n_features)
        if len(fixed) == n_features:
            raise InputError(
                f"{option('shift', str(self))} fixes every column. Leave one free, or use 'kl:0'."
            )
        return ProgramTask(rows, loss, risk, distance, fixed)

    def _require_one_score(self, loss: Loss) -> None:
        if loss.n_scores > 1:
            raise InputError(
                f"{option('shift', str(self))} has no form for more than two classes. Wrap the "
                f"classifier in OneVsRestClassifier, or use {option('shift', 'wasserstein:0.1')}."
            )


def affine_pieces(model: ProgramModel) -> list[tuple[Any, Node]]:
    """The slope and the value of each piece of a piecewise linear loss with one score."""
    pieces = model.loss.pieces(model.y)
    assert pieces is not None
    return [
        (slope, model.scores[0] * slope + offset) for (slope,), offset in zip(*pieces, strict=True)
    ]


def natural_order(loss: Loss) -> int:
    """The power of the distance at which the loss grows: 2 for the squared error, otherwise 1."""
    return 2 if math.isinf(loss.max_slope) else 1


def is_piecewise_linear(loss: Loss) -> bool:
    return loss.pieces(np.zeros(1, dtype=np.intp)) is not None
