"""A change of the mix, followed by a move of the features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ..._errors import InputError
from ..._losses.base import Loss
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.program.linear import ProgramTask
from ..._solvers.sample import Sample
from ..base import fit_mixes
from ..options import set_fields
from ..text import as_shift
from ..transport.base import Transport
from ..transport.moves import KernelSmoothing, Wasserstein
from ..transport.sinkhorn import Sinkhorn


@dataclass(frozen=True)
class Composed(Transport):
    """The mix of the groups changes, and then features move. Text form ``wasserstein:0.1+kl:0.5``.

    Each part has its own budget. ``by`` says which rows change their weight together.

    Parameters
    ----------
    move : Wasserstein, KernelSmoothing or Sinkhorn, or its text
    mix : reweighting shift, or its text

    Examples
    --------
    >>> import shiftproof as sp
    >>> model = sp.RobustClassifier("wasserstein:0.1+kl:0.5", by="class")
    >>> model.fit([[0], [1], [2], [3], [4]], [0, 0, 1, 0, 1]).worst_case_probabilities_.shape
    (2,)
    """

    move: Any
    mix: Any

    name = "composed"
    kind = "wrapping"

    def __post_init__(self) -> None:
        set_fields(self, move=as_shift(self.move), mix=as_shift(self.mix))
        takes_mix = isinstance(self.move, Wasserstein | KernelSmoothing | Sinkhorn)
        if not (takes_mix and self.mix.reweights):
            raise InputError(
                f"'{self.move}' cannot be composed with '{self.mix}'. Put wasserstein, arks or "
                "sinkhorn first and a shift of the mix second, as in 'wasserstein:0.1+kl:0.5'."
            )

    def __str__(self) -> str:
        return f"{self.move}+{self.mix}"

    @property
    def size(self) -> float:
        return float(self.move.size)

    @property
    def default_by(self) -> str:
        return "class"

    @property
    def is_plain(self) -> bool:
        return bool(self.move.is_plain and self.mix.is_plain)

    def with_radius(self, radius: float) -> Self:
        return replace(self, move=self.move.with_radius(radius))

    def fit_linear(self, rows: Sample, loss: Loss, path: Sequence[Settings]) -> Iterator[LinearFit]:
        if self.move.is_plain:
            return fit_mixes(self.mix, rows, loss, path)
        return super().fit_linear(rows, loss, path)

    def task(self, rows: Sample, loss: Loss) -> ProgramTask:
        task: ProgramTask = self.move.moving_task(rows, loss)
        return replace(task, mix=self.mix)
