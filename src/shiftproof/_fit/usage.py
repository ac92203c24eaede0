"""Says how a fitted blend uses the columns that are more than a number or a category."""

from collections.abc import Iterator, Sequence

from .._model.blend import Blend
from .._text import listing
from .entities import Entities
from .task import TaskLearner

_PLACES = {"day": "hour", "week": "weekday", "month": "day of the month", "year": "season"}


def usage_notes(blend: Blend, learners: Sequence[TaskLearner], entities: Entities) -> Iterator[str]:
    """What the blend's ``learners`` made of the time, other dates and ``entities``."""
    encoding, timeline = blend.encoding, blend.encoding.timeline
    if timeline is None:
        return
    uses = []
    if timeline.column is not None:
        parts = ["order in time", *map(_PLACES.get, timeline.cycles)]
        parts += ["holidays"] * (timeline.holidays is not None)
        parts += ["trend"] * any(each.extrapolates for each in learners)
        uses.append(f"{timeline.column!r} by its {', '.join(map(str, parts))}")
    if encoding.dates:
        uses.append(f"{listing(encoding.dates)} by age")
    keys = entities.keys if any(each.reads_history for each in learners) else ()
    if entities.series and any(each.reads_series for each in learners):
        keys = tuple(dict.fromkeys([*keys, entities.series]))
    if keys and encoding.keeps_columns:
        names = encoding.for_trees.feature_columns_
        listed = ", ".join(" with ".join(repr(str(names[j])) for j in key) for key in keys)
        uses.append(f"{listed} by recent level")
    if uses:
        yield f"The model reads {'; '.join(uses)}."
    if keys:
        yield "The model holds the names and recent levels of those entities."
