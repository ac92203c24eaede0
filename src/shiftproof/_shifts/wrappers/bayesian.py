"""Bayesian DRO (Shapiro, Zhou and Lin, arXiv:2112.08625)."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from ..._errors import InputError
from ..._kernels.points import Points, as_generator
from ..._losses.base import Loss
from ..._solvers.linear.results import LinearFit, Settings
from ..._solvers.linear.rows import dense
from ..._solvers.program.linear import ProgramModel, ProgramTask, fit_task
from ..._solvers.sample import Sample
from ..._solvers.smoothing import LocalSample, LossSample, MixSet, Smoothed
from ..._spelling import option
from ..._typing import Array, Floats, Namespace
from ..._validation import check_choice, check_count
from ..base import DecisionProblem, row_losses
from ..options import set_fields
from .base import Wrapper

_MAX_COLUMNS = 1000


@dataclass(frozen=True)
class Bayesian(Wrapper):
    """Shift a fitted distribution, averaged over its posterior. Text form ``bayes+kl:0.1``.

    The objective is the posterior mean of the worst case around the model of the data. Both levels
    are sampled, under the caller's ``random_state``. It suits few rows whose distribution is known
    to be near normal or exponential, since the worst case can then reach beyond the rows seen.

    Parameters
    ----------
    shift : reweighting shift, or its text
    model : {"normal", "exponential"}
        Normal columns are jointly normal with a regression's target, or within each class.
        Exponential columns are independent, and are for `minimize`. Each prior is worth one row,
        with the data's own means and variances.
    draws : int, default 20
        How many distributions to draw from the posterior.
    samples : int, default 500
        How many rows to draw from each.

    Examples
    --------
    >>> import shiftproof as sp
    >>> shift = sp.Bayesian("kl:0.05", model="exponential")
    >>> result = sp.minimize(lambda x, demand: abs(x - demand), 1.0, [2, 9, 4, 1], shift=shift)
    >>> bool(2 < result.x < 5)
    True
    """

    shift: Any
    _: KW_ONLY
    model: str = "normal"
    draws: int = 20
    samples: int = 500

    name = "bayes"
    text_options = ("model", "draws", "samples")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.shift.as_reweighting("Bayesian")
        check_choice(self.model, "model", ("normal", "exponential"))
        draws = check_count(self.draws, "draws")
        set_fields(self, draws=draws, samples=check_count(self.samples, "samples", low=2))

    @property
    def default_by(self) -> None:
        return None

    def fit_linear(self, rows: Sample, loss: Loss, path: Sequence[Settings]) -> Iterator[LinearFit]:
        if self.model != "normal" or loss.link == "log":
            raise InputError(
                f"{option('shift', str(self))} with {option('loss', loss.name)} has no model of "
                "features and targets. Use model='normal' and a loss that takes any target, or the "
                "shift 'kl:0.5'."
            )
        drawn = self.sample(replace(rows, X=rows.columns), as_generator(path[0].random_state))
        drawn = replace(drawn, X=rows.design(drawn.X))
        mix = Averaged(self.shift, self.draws)
        task = ProgramTask(drawn, loss, ProgramModel.mean_loss, mix=mix)
        for fit in fit_task(task, path):
            losses = row_losses(rows, loss, fit.coef, fit.intercept)
            yield replace(fit, group_losses=losses, probabilities=rows.shares)

    def linear_risk(self, rows: Sample, loss: Loss, coef: Floats, intercept: Floats) -> float:
        """The worst case on the rows themselves, so that a wrong model earns no credit."""
        return float(self.shift.linear_risk(rows, loss, coef, intercept))

    def decide(self, problem: DecisionProblem) -> Any:
        if problem.rows.groups is not None:
            raise InputError(
                f"{option('shift', str(self))} takes no groups. Leave them out, or use 'kl:0.5'."
            )
        drawn = self.sample(problem.rows, problem.rng)
        return problem.solve(self, drawn.X)

    def for_decisions(self, points: Points, weights: Floats | None) -> MixSet:
        return Averaged(self.shift, self.draws)

    def sample(self, rows: Sample, rng: np.random.Generator) -> Sample:
        """The rows of every posterior draw, one draw after another."""
        if rows.X.shape[1] > _MAX_COLUMNS:
            raise InputError(
                f"{option('shift', str(self))} models up to {_MAX_COLUMNS:,} columns, but there "
                f"are {rows.X.shape[1]:,}. Use fewer, or the shift '{self.shift}'."
            )
        has_target = rows.y is not None and rows.classes is None
        targets = [rows.y] if has_target else []
        data = np.column_stack([dense(rows.X), *targets]).astype(np.float64)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        codes = np.zeros(len(rows), np.intp) if rows.classes is None else rows.y
        shares = rng.dirichlet(np.bincount(codes, weights) + 1, self.draws)
        labels = np.array([rng.choice(len(each), self.samples, p=each) for each in shares])
        drawn = np.empty((*labels.shape, data.shape[1]))
        posterior = _normal if self.model == "normal" else _exponential
        for code in range(shares.shape[1]):
            sizes = np.count_nonzero(labels == code, axis=1)
            own = codes == code
            drawn[labels == code] = np.vstack(list(posterior(data[own], weights[own], sizes, rng)))
        table = drawn.reshape(labels.size, -1)
        if has_target:
            return Sample(table[:, :-1], table[:, -1])
        return Sample(table, labels.ravel(), classes=rows.classes)


def _normal(
    data: Floats, weights: Floats, sizes: Any, rng: np.random.Generator
) -> Iterator[Floats]:
    """Rows from normals that are drawn from a normal-inverse-Wishart posterior."""
    count = weights.sum()
    mean = weights @ data / count
    scatter = (data - mean).T * weights @ (data - mean)
    values, vectors = np.linalg.eigh(scatter + np.diag(scatter.diagonal()) / count)
    root = vectors * np.sqrt(np.maximum(values, 0.0))
    width = len(mean)
    for size in sizes:
        # Bartlett's factor of a Wishart matrix with count + width + 2 degrees of freedom.
        factor = np.tril(rng.standard_normal((width, width)), -1)
        factor += np.diag(np.sqrt(rng.chisquare(count + width + 2 - np.arange(width))))
        noise = rng.standard_normal((size, width))
        noise += rng.standard_normal(width) / np.sqrt(count + 1)  # the error in the mean
        yield mean + noise @ np.linalg.solve(factor, root.T)


def _exponential(
    data: Floats, weights: Floats, sizes: Any, rng: np.random.Generator
) -> Iterator[Floats]:
    """Rows from exponentials whose rates are drawn from gamma posteriors."""
    if data.min() < 0:
        raise InputError(
            f"A sample is {data.min():g}, which no exponential gives. Use model='normal'."
        )
    count = weights.sum() + 1
    total = np.average(data, axis=0, weights=weights) * count
    for size in sizes:
        means = total / rng.gamma(count, size=len(total))
        yield rng.exponential(means, (size, len(total)))


@dataclass(frozen=True)
class Averaged:
    """The set of mixes that shifts each of ``count`` equal runs of rows on its own."""

    shift: MixSet
    count: int

    @property
    def is_plain(self) -> bool:
        return self.shift.is_plain

    def worst_mix(self, xp: Namespace, losses: Array, p: Array) -> Array:
        shape = self.count, -1
        mixes = self.shift.worst_mix(xp, losses.reshape(shape), p.reshape(shape) * self.count)
        return mixes.ravel() / self.count

    def smoothed(
        self, sample: LossSample, temperature: float, near: Smoothed | None = None
    ) -> Smoothed:
        runs = sample.gather().losses.reshape(self.count, -1)
        p = np.full(runs.shape[1], 1 / runs.shape[1])
        guesses = near.parts if isinstance(near, _PerRun) else [None] * self.count
        parts = [
            self.shift.smoothed(LocalSample(run, p), temperature, guess)
            for run, guess in zip(runs, guesses, strict=True)
        ]
        value, risk, bound = np.mean([[x.value, x.risk, x.bound] for x in parts], axis=0)
        return _PerRun(value, risk, bound, parts)


@dataclass(frozen=True)
class _PerRun(Smoothed):
    """One adversary for each run of the losses."""

    parts: list[Smoothed]

    def ratios(self, losses: Floats) -> Floats:
        return np.concatenate([part.ratios(run) for part, run in self._split(losses)])

    def roots(self, losses: Floats, p: Floats, slopes: Floats) -> list[Floats]:
        runs = self._split(losses, p, slopes)
        return [np.vstack([root for part, *run in runs for root in part.roots(*run)])]

    def _split(self, *arrays: Floats) -> Iterator[tuple[Any, ...]]:
        return zip(self.parts, *(np.split(array, len(self.parts)) for array in arrays), strict=True)
