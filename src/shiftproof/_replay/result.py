"""What each policy would have cost and achieved, and which to choose."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from .._audit.jsonable import jsonable
from .._audit.provenance import Provenance
from .._losses.measure import Measure
from .._render.document import Document
from .._render.presentable import Presentable
from .policies import Life
from .wording import commands_for, replay_document

# A difference in risk below the first share is not worth any upkeep. One above the second
# is too much to give up, however noisy.
_NEGLIGIBLE, _LARGE = 0.01, 0.05
# The best of several policies often leads by one standard error through luck alone.
_STEADY = 2.0
# A recent break has few periods to show for it, but the latest has so many times the risk.
_BROKEN = 2.0
_FEWEST_ROWS = 20  # with fewer, a period's risk halves by luck


@dataclass(frozen=True, repr=False, eq=False)
class Replay(Presentable):
    """The result of `replay`.

    Attributes
    ----------
    recommended : str
        The cheapest policy whose risk is within noise of the lowest. It is ``"never"`` unless some
        upkeep did steadily better, or halved the risk of the latest period.
    policies : polars.DataFrame
        Each policy's ``name``, ``risk``, ``coverage`` at 90%, and its numbers of ``fits``,
        ``updates`` and ``alarms``. ``excess`` is its risk less the lowest, and ``noise`` the
        standard error of that from period to period. The first fit counts.
    periods : polars.DataFrame
        For each ``policy`` and ``period`` the ``rows``, ``risk`` and ``coverage``, whether the
        labels that came in before it gave an ``alarm``, and the ``action`` that was taken, with
        its ``expected_gain``.
    commands : tuple of str
        What to run whenever labels arrive, to carry out the recommended policy.
    loss : str
    notes : tuple of str
    """

    lives: list[Life]
    measure: Measure
    target: str
    unit: str
    notes: tuple[str, ...] = ()
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def loss(self) -> str:
        return str(self.measure)

    @cached_property
    def periods(self) -> pl.DataFrame:
        lines = [{"policy": x.policy.name} | each for x in self.lives for each in x.periods]
        types = {"action": pl.String, "coverage": pl.Float64, "expected_gain": pl.Float64}
        return pl.DataFrame(lines, schema_overrides=types).drop("weight")

    @cached_property
    def policies(self) -> pl.DataFrame:
        risks = np.array([[each["risk"] for each in life.periods] for life in self.lives])
        weights = np.array([each["weight"] for each in self.lives[0].periods])
        weights /= weights.sum()
        gaps = risks - risks[np.argmin(risks @ weights)]
        excess = gaps @ weights
        correction = len(weights) / max(len(weights) - 1, 1)
        noise = np.sqrt(correction * (gaps - excess[:, None]) ** 2 @ weights**2)
        counts = self.periods.group_by(name="policy", maintain_order=True).agg(
            coverage=pl.col("coverage").dot("rows") / pl.col("rows").sum(),
            fits=1 + pl.col("action").eq("refit").sum(),
            updates=pl.col("action").eq("update").sum(),
            alarms=pl.col("alarm").sum(),
        )
        figures = counts.with_columns(risk=risks @ weights, excess=excess, noise=noise)
        return figures.select("name", "risk", pl.exclude("name", "risk"))

    @property
    def recommended(self) -> str:
        never, *others = self.lives
        if not any(_leads_clearly(life, never) for life in others):
            return never.policy.name
        lowest = pl.col("risk").min()
        allowed = pl.col("noise").clip(_NEGLIGIBLE * lowest, _LARGE * lowest)
        near = self.policies.filter(pl.col("excess") <= allowed)
        return str(near.sort("fits", "updates", maintain_order=True)["name"][0])

    @property
    def commands(self) -> tuple[str, ...]:
        return commands_for(self)

    def document(self) -> Document:
        """The result in words, tables and charts."""
        return replay_document(self)

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON types. Each policy lists its ``periods`` in order."""
        by_policy = self.periods.partition_by("policy", include_key=False)
        pairs = zip(self.policies.to_dicts(), by_policy, strict=True)
        figures = {
            "recommended": self.recommended,
            "commands": self.commands,
            "loss": self.loss,
            "policies": [policy | {"periods": periods.to_dicts()} for policy, periods in pairs],
            "notes": self.notes,
        }
        return dict(jsonable(figures))


def _leads_clearly(life: Life, other: Life) -> bool:
    """Whether its risk is far lower by now, or lower beyond noise where the two differ at all."""
    own, others = (np.array([each["risk"] for each in x.periods]) for x in (life, other))
    if others[-1] > _BROKEN * own[-1] and life.periods[-1]["rows"] >= _FEWEST_ROWS:
        return True
    # Relative gains keep one hard period from deciding.
    gains = (others - own) / np.maximum((others + own) / 2, 1e-300)
    gains = gains[np.abs(gains) > _NEGLIGIBLE]
    return len(gains) > 1 and gains.mean() > _STEADY * gains.std(ddof=1) / np.sqrt(len(gains))
