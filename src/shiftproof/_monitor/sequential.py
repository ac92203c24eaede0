"""A test of the risk against a limit that stays valid however often it is looked at.

If losses are not negative and their mean, given the past, is at most m, then for a stake s in
[0, 1] the product of 1 + s(loss/m − 1) is a nonnegative supermartingale. So is an average of such
products over stakes and starting batches, and by Ville's inequality it ever reaches 1/α with
probability at most α. The losses need no upper bound.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._audit.jsonable import jsonable
from .._data.arrays import slices
from .._errors import InputError
from .._spelling import option
from .._typing import Floats, Indices
from .reference import Reference

# A rise by a few percent needs a small stake, and a tenfold one a large stake.
_STAKES = 0.9 * 0.5 ** np.arange(12)
_LARGEST_LOG = 700.0
_BLOCK = 100_000


@dataclass(frozen=True)
class SequentialTest:
    """The evidence, from all batches so far, that the risk has risen above a limit.

    Attributes
    ----------
    limit : float
        The upper end of the interval of the reference's limit, which is only an estimate.
    threshold : float
        The ``evidence`` at which the test fires.
    looks, rows : int
        How many batches and rows it has seen.
    fired_at : int or None
        The first look at which it fired. It then stays fired.
    """

    limit: float
    threshold: float
    looks: int = 0
    rows: int = 0
    fired_at: int | None = None
    log_wealth: tuple[float, ...] = ()  # for each stake, summed over the starts so far
    largest_weight: float = 0.0

    @property
    def evidence(self) -> float:
        """The e-value. It starts at 1, and is not expected to grow while the limit holds."""
        if not self.looks:
            return 1.0
        started = np.logaddexp.reduce(self.log_wealth) - math.log(len(_STAKES))
        return math.exp(min(started, _LARGEST_LOG)) + 1 / (self.looks + 1)

    @property
    def fired(self) -> bool:
        """Whether the evidence has ever reached the threshold."""
        return self.fired_at is not None

    def after(
        self, losses: Floats, weights: Floats | None, units: Indices | None
    ) -> "SequentialTest":
        """The test after one more batch. The rows of a unit count as one draw."""
        if losses.min() < 0:
            raise InputError(
                f"A sequential test needs losses of 0 or more, but one is {losses.min():g}. Add a "
                "constant to them, in the reference too."
            )
        weights = np.ones(len(losses)) if weights is None else weights
        excess = weights * (losses / self.limit - 1)
        if units is not None:
            excess = np.bincount(units, excess).astype(np.float64)
            weights = np.bincount(units, weights).astype(np.float64)
        largest = max(self.largest_weight, float(weights.max()))
        growth = np.zeros(len(_STAKES))
        for block in slices(len(excess), _BLOCK):
            returns = np.outer(_STAKES / largest, excess[block])
            growth += np.log1p(returns).sum(axis=1)

        # A share 1/(j(j + 1)) starts at look j, so that a long calm cannot hide a late change.
        look = self.looks + 1
        log_share = -math.log(look * (look + 1))
        wealth = np.logaddexp(self.log_wealth or -np.inf, log_share) + growth
        test = replace(
            self,
            looks=look,
            rows=self.rows + len(losses),
            log_wealth=tuple(wealth.tolist()),
            largest_weight=largest,
        )
        fires = not self.fired and test.evidence >= self.threshold
        return replace(test, fired_at=look) if fires else test

    def to_dict(self) -> dict[str, Any]:
        """The state as JSON types, from which `monitor` continues."""
        return dict(jsonable(vars(self) | {"evidence": self.evidence, "fired": self.fired}))


def resume(earlier: Any, reference: Reference, confidence: float) -> SequentialTest:
    """A new test if ``earlier`` is True, and else the one that a result or its dict holds."""
    # Half of the error is left for the reference's interval. A limit of 0 is broken by any loss.
    new = SequentialTest(max(reference.limit_high, 1e-100), 2 / (1 - confidence))
    if earlier is True:
        return new
    test = _parse(earlier.to_dict() if hasattr(earlier, "to_dict") else earlier)
    if not np.allclose([test.limit, test.threshold], [new.limit, new.threshold], atol=0):
        raise InputError(
            f"The test of {option('sequential')} began with another model, reference or "
            "confidence. Start a new one."
        )
    return test


def _parse(saved: Mapping[str, Any]) -> SequentialTest:
    try:
        saved = saved.get("sequential", saved)
        test = SequentialTest(
            float(saved["limit"]),
            float(saved["threshold"]),
            int(saved["looks"]),
            int(saved["rows"]),
            None if saved["fired_at"] is None else int(saved["fired_at"]),
            tuple(map(float, saved["log_wealth"])),
            float(saved["largest_weight"]),
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise not_a_test() from error
    if test.looks < 1 or len(test.log_wealth) != len(_STAKES):
        raise not_a_test()
    return test


def not_a_test() -> InputError:
    """The error for something that was passed as the state of a test, and is none."""
    return InputError(
        f"What was given to {option('sequential')} holds no sequential test. Pass what the last "
        "look left, or start a new test."
    )
