"""Confidence intervals for group risks and for the worst case.

The derivations are in docs/mathematics/intervals.md. Every mean loss is treated as a binomial
rate with the same relative noise, so that one method serves errors and continuous losses alike.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, ndtri, rel_entr

from .._shifts.adversary import Adversary
from .._typing import Floats
from .tally import Cells, LossAtoms, Tally, cells_of

Interval = tuple[float, float]

# Below this many effective rows, a group's noise is too far from Gaussian to simulate as such.
SMALL_GROUP = 30
# An unbounded loss gets a ceiling this many typical losses up: the binomial's Poisson limit.
_FAR = 1e5
# Beyond its largest loss, a Pareto tail of index 1.1 holds about so many times that loss.
_UNSEEN = 10


@dataclass(frozen=True)
class Evidence:
    """Group risks ``floor + span * rate``, each rate as sure as one from ``trials`` coin flips.

    ``unscaled`` says that the loss has no ceiling and never left its floor, so that nothing shows
    how large a miss would be.
    """

    floor: float
    span: Floats
    rate: Floats
    trials: Floats
    effective_rows: Floats
    effective_units: Floats
    unscaled: bool

    @property
    def risks(self) -> Floats:
        """The observed mean losses."""
        return self.floor + self.span * self.rate

    @cached_property
    def standard_errors(self) -> Floats:
        """Agresti–Coull standard errors, under which a group without errors stays uncertain."""
        rate = (self.rate * self.trials + 2) / (self.trials + 4)
        return np.asarray(self.span * np.sqrt(rate * (1 - rate) / (self.trials + 4)))

    def lower(self, tail: float) -> Floats:
        """Clopper–Pearson lower bounds, each wrong with probability ``tail``."""
        return self.floor + self.span * _lowest_rate(self.rate, self.trials, tail)

    def upper(self, tail: float) -> Floats:
        """Clopper–Pearson upper bounds."""
        if self.unscaled:
            return np.full(len(self.rate), math.inf)
        return self.floor + self.span * (1 - _lowest_rate(1 - self.rate, self.trials, tail))


def weigh_evidence(tally: Tally, cells: Cells) -> Evidence:
    """How much each cell's rows say about its risk."""
    sums = cells.sums
    total = cells_of(tally, "all").sums
    floor, ceilings = loss_range(tally)
    if cells.classes is None:
        ceiling = np.full(len(sums.w), ceilings.max())
    else:
        ceiling = ceilings[cells.classes]

    mean = cells.risks
    variance = np.maximum(sums.wll / sums.w - mean**2, 0.0)
    # Kish's effective size, or less where the large weights fall on unusual losses.
    rows = sums.w**2 / sums.ww
    weighted_variance = (sums.wwll - 2 * mean * sums.wwl) / sums.ww + mean**2
    noticeable = weighted_variance > variance + 1e-9 * mean**2
    rows *= np.divide(variance, weighted_variance, out=np.ones_like(rows), where=noticeable)
    effects = tally.design_effect(cells.by)
    units = np.maximum(rows / effects.share, 1.0)
    rows = np.maximum(rows / effects.risk, 1.0)

    # A typical loss is Σℓ²/Σℓ, with ℓ measured from the floor. For errors it is 1.
    excess = float(total.wl[0] - floor * total.w[0])
    square = float(total.wll[0] - floor * (total.wl[0] + excess))
    typical = min(max(square, 0.0) / excess, tally.highest - floor) if excess > 0 else 0.0
    span = np.where(np.isfinite(ceiling), ceiling - floor, _FAR * max(typical, mean.max() - floor))
    possible = span > 0
    span = np.maximum(span, 1e-100)
    rate = np.clip((mean - floor) / span, 0.0, 1.0)
    # One imagined row without loss and one with a typical loss keep small groups from looking sure.
    extra = (
        1.0 if tally.measure.reads == "labels" or typical == 0 else np.minimum(typical / span, 1.0)
    )
    first_moment = (rows * rate + extra) / (rows + 2)
    second_moment = (rows * (variance / span**2 + rate**2) + extra**2) / (rows + 2)
    binomial_variance = first_moment * (1 - first_moment)
    dispersion = np.clip((second_moment - first_moment**2) / binomial_variance, 1e-15, 1.0)
    unscaled = tally.highest <= floor and math.isinf(ceilings.max())
    return Evidence(floor, span * possible, rate, rows / dispersion, rows, units, unscaled)


def loss_range(tally: Tally) -> tuple[float, Floats]:
    """The smallest possible loss, and the largest for each class."""
    classes = np.zeros(1) if tally.classes is None else tally.classes
    if not tally.measure.is_given:
        return 0.0, tally.measure.ceilings(classes)
    sums = tally.sums
    # The user's own zeros and ones are errors.
    if tally.lowest >= 0 and tally.highest <= 1 and np.allclose(sums.wl, sums.wll, 1e-12, 0):
        return 0.0, np.ones(len(classes))
    return tally.lowest, np.full(len(classes), math.inf)


def critical_value(confidence: float) -> float:
    """How many standard errors a two-sided Gaussian interval reaches to each side."""
    return float(-ndtri((1 - confidence) / 2))


def mean_interval(tally: Tally, confidence: float) -> Interval:
    """The interval of the ordinary risk."""
    evidence = weigh_evidence(tally, cells_of(tally, "all"))
    tail = (1 - confidence) / 2
    return float(evidence.lower(tail)[0]), float(evidence.upper(tail)[0])


def group_interval(adversary: Adversary, evidence: Evidence, confidence: float) -> Interval:
    """The interval of the worst case over mixes of groups."""
    tail = (1 - confidence) / 2
    z = critical_value(confidence)
    risks = evidence.risks
    # The worst case of many groups' noise hardly varies, so fewer draws will do.
    costly = adversary.is_costly or len(risks) > 5000
    draws = 60 if costly else int(np.clip(20_000 / len(risks), 200, 1000))
    estimate = float(adversary.risk(risks))
    low = _lower_end(adversary, evidence, tail, draws)
    high = _upper_end(adversary, evidence, z)

    # The observed mix is a sample too, and its noise is independent of the groups' risks.
    rows = evidence.effective_units
    # Wilson and Hilferty's cube turns Gaussian draws into gamma ones, which make a Dirichlet mix.
    roots = 1 - 1 / (9 * rows) + _gaussian(max(draws // 4, 30), len(rows)) / (3 * np.sqrt(rows))
    mixes = adversary.shares * np.maximum(roots, 0.01) ** 3
    from_mix = z * adversary.risk(risks, mixes / mixes.sum(axis=1, keepdims=True)).std()
    low = estimate - math.hypot(max(estimate - low, 0.0), from_mix)
    high = estimate + math.hypot(max(high - estimate, 0.0), from_mix)
    return max(low, evidence.floor), min(high, evidence.floor + float(evidence.span.max()))


def row_interval(adversary: Adversary, tally: Tally, confidence: float) -> Interval:
    """The interval of the worst case over mixes of rows.

    A Bayesian bootstrap with one more row, at the smallest loss for the lower end and at the
    largest for the upper end. For errors this is exactly Clopper–Pearson.
    """
    assert tally.atoms is not None
    tail = (1 - confidence) / 2
    rng = np.random.default_rng(0)
    floor, ceilings = loss_range(tally)
    ceiling = float(ceilings.max())
    if ceiling == 1 and floor == 0 and np.isin(tally.atoms.values, (0, 1)).all():
        rates = np.array(mean_interval(tally, confidence))
        ends = adversary.risk(np.array([0.0, 1.0]), np.column_stack([1 - rates, rates]))
        return float(ends[0]), float(ends[1])

    atoms = tally.atoms.coarsened(100)
    estimate = float(adversary.risk(tally.atoms.values))
    lost = estimate - float(adversary.risk(atoms.values, atoms.shares))  # by coarsening
    values = np.r_[floor, atoms.values, ceiling if ceiling < math.inf else _beyond(tally.atoms)]
    ww = atoms.ww * tally.design_effect("all").risk
    unit = ww.sum() / atoms.w.sum()
    shape = np.r_[1, atoms.w**2 / ww, 1]
    scale = np.r_[unit, ww / atoms.w, unit]
    mixes = rng.standard_gamma(shape, (400, len(shape))) * scale
    bounds = []
    for kept, level in ((np.s_[:-1], tail), (np.s_[1:], 1 - tail)):
        shares = mixes[:, kept] / mixes[:, kept].sum(axis=1, keepdims=True)
        bounds.append(float(np.quantile(adversary.risk(values[kept], shares), level)) + lost)
    # A worst case that is the largest loss seen says nothing about the largest loss there is.
    saturated = estimate >= tally.highest > tally.lowest
    low = min(bounds[0], estimate)
    high = ceiling if saturated else min(max(bounds[1], estimate), ceiling)
    return low, high


def reweighted_interval(
    losses: Floats, mix: Floats, confidence: float, design_effect: float = 1.0
) -> Interval:
    """The sampling error of one fixed reweighting of the rows."""
    risk = float(mix @ losses)
    margin = critical_value(confidence) * float(np.linalg.norm(mix * (losses - risk)))
    margin *= math.sqrt(design_effect)
    return max(risk - margin, float(losses.min())), risk + margin


def tail_margin(tally: Tally) -> float:
    """What losses that the sample lacks may add to the risk. It is 0 unless the tail is heavy.

    It is heavy if one loss is far beyond an exponential tail, and holds much of the variance.
    """
    floor, ceilings = loss_range(tally)
    sums = cells_of(tally, "all").sums
    rows = float(sums.w[0] ** 2 / sums.ww[0])
    mean = float(sums.wl[0] / sums.w[0]) - floor
    square = float(sums.wll[0] / sums.w[0]) - floor * (floor + 2 * mean)
    largest = tally.highest - floor
    if np.isfinite(ceilings.max()) or mean <= 0 or rows < 10:
        return 0.0
    if largest <= 3.5 * mean * math.log(rows) or largest**2 <= 0.1 * rows * square:
        return 0.0
    return _UNSEEN * largest / rows


def _gaussian(draws: int, size: int) -> Floats:
    """Standard Gaussian draws of shape (draws, size), as a Latin hypercube.

    The seed is fixed, so plain draws would err the same way every time.
    """
    quantiles = np.tile(ndtri((np.arange(draws) + 0.5) / draws)[:, None], size)
    return np.asarray(np.random.default_rng(0).permuted(quantiles, axis=0))


def _lower_end(adversary: Adversary, evidence: Evidence, tail: float, draws: int) -> float:
    """The lower end of the interval over groups.

    The worst case is subadditive, so noise inflates it by at most the worst case of the noise.
    """
    small = evidence.effective_rows < SMALL_GROUP
    centre = evidence.risks
    if small.any():
        centre = np.where(small, evidence.lower(0.4 * tail / np.count_nonzero(small)), centre)
    inflation = adversary.risk(_gaussian(draws, len(small)) * (evidence.standard_errors * ~small))
    return float(adversary.risk(centre) - np.quantile(inflation, 1 - tail, method="higher"))


def _upper_end(adversary: Adversary, evidence: Evidence, z: float) -> float:
    """The largest worst case among risks within a deviance of z², by alternating maximisation."""
    rate = np.minimum(evidence.rate + 0.5 / evidence.trials, 1.0)
    risks = evidence.floor + evidence.span * rate
    errors = evidence.standard_errors

    # The problem is not concave: the deviance may be spread, or spent on one doubtful group.
    raised = risks + z * errors
    doubtful = [np.argsort(-key)[:2] for key in (raised, errors, errors * adversary.shares)]
    alone = np.unique(doubtful)[:, None] == np.arange(len(risks))
    mixes = adversary.mix(np.vstack([risks, raised, np.where(alone, raised, risks)]))
    potential = mixes @ risks + z * np.linalg.norm(mixes * errors, axis=1)
    mixes = mixes[np.argsort(-potential)[:2]]

    best = -math.inf
    for _ in range(8):
        rates = [_highest_rates(mix * evidence.span, rate, evidence.trials, z) for mix in mixes]
        risks = evidence.floor + evidence.span * np.array(rates)
        mixes = adversary.mix(risks)
        previous = best
        best = float(np.vecdot(mixes, risks).max())
        if best - previous < 1e-3 * float(mixes[0] @ errors):
            break
    return best


def _highest_rates(gains: Floats, rate: Floats, trials: Floats, z: float) -> Floats:
    """Maximise gains·r among rates r whose binomial deviance from ``rate`` is at most z²."""
    pull = np.maximum(gains, 0.0) / trials
    curvature = float(trials @ (pull**2 * rate * (1 - rate)))
    if curvature == 0:
        return rate
    pull = pull * (z / math.sqrt(curvature))

    def rates(log_multiplier: float) -> Floats:
        # The root of r − rate = t·r·(1 − r), in the form that does not cancel.
        t = pull * math.exp(log_multiplier)
        total = np.abs(1 - t) + np.sqrt((1 - t) ** 2 + 4 * t * rate)
        root = np.where(t < 1, 2 * rate / total, total / np.maximum(2 * t, 1.0))
        return np.where(rate < 1, np.minimum(root, 1 - 1e-15), 1.0)

    def excess(log_multiplier: float) -> float:
        r = rates(log_multiplier)
        return float(2 * trials @ (rel_entr(rate, r) + rel_entr(1 - rate, 1 - r))) - z * z

    low, high = -1.5, 1.5
    while excess(low) > 0 and low > -40:
        low, high = low - 3, low
    while excess(high) < 0:
        if high > 40:
            return rates(high)
        low, high = high, high + 3
    return rates(brentq(excess, low, high, xtol=1e-5) if low > -40 else low)


def _lowest_rate(rate: Floats, trials: Floats, tail: float) -> Floats:
    """The Clopper–Pearson lower bound of each rate."""
    events = rate * trials
    bound = betaincinv(np.maximum(events, 1e-300), trials - events + 1, tail)
    return np.where(events > 1e-9, bound, 0.0)


def _beyond(atoms: LossAtoms) -> float:
    """A guess at the next record loss: the largest, plus the mean excess of the top few."""
    top = atoms.values[-10:]
    return float(top[-1] + top.mean() - top[0])
