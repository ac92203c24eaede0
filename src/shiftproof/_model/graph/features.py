"""The features of an encoding as nodes, with a line for each feature.

They start from the operations that read columns: "Numbers", "Microseconds" since 1970, the "Codes"
of categories, and the "Length" and the "Words" of a text. Gaps in numbers are NaN.
"""

from collections.abc import Sized
from functools import cached_property

import numpy as np
import polars as pl

from ..._data.dates import parse_dates
from ..._data.times import YEAR
from ..._estimators.encoding import LATEST, Encoding, date_parts, length_name
from ..._features.codings import CYCLES, RARE, NumberCoding, TextCoding
from ..._features.summary import as_floats
from ..._features.timeline import Timeline
from ..._spelling import DATE_ORDERS
from ..._typing import Floats, Indices
from .nodes import Graph, Value, column

_DAY = 86_400e6
# The calendar is a table of days, which reaches so many years beyond the labels on either side.
CALENDAR_YEARS = 30


class GraphFeatures:
    """Each matrix is added to the graph when a term first asks for it.

    A category's indicators are not spelled out. Each row has a *slot* for each such column instead,
    which is its code counted on from those of the columns before.
    """

    def __init__(self, graph: Graph, encoding: Encoding) -> None:
        self.graph = graph
        self.encoding = encoding
        self.numeric = [each for each in encoding.codings if isinstance(each, NumberCoding)]
        self.texts = [each for each in encoding.codings if isinstance(each, TextCoding)]
        self.missing: tuple[str, ...] = getattr(encoding.for_linear, "missing_texts", ())
        self.slot_counts = [len(each.indicators) for each in self.texts]
        self.linear_starts, self.linear_width = _starts(encoding, "linear_names")
        self.tree_starts, self.tree_width = _starts(encoding, "tree_names")

    @cached_property
    def zeros(self) -> Value:
        return self.graph.add("Zeros")

    @cached_property
    def times(self) -> Value:
        timeline = self.encoding.timeline
        if timeline is None:
            return self.zeros + LATEST
        if timeline.column is None:
            return self.zeros + timeline.times(None, None, 1)
        if timeline.unit != "day":
            times = self.graph.add("Numbers", setting=[timeline.column])
            return times.apply("Within", setting=(timeline.column, -np.inf, np.inf))
        times = self.graph.add("Microseconds", setting=[timeline.column]) / _DAY
        span = calendar_span(timeline) if timeline.names else (-np.inf, np.inf)
        return times.apply("Within", setting=(timeline.column, *span))

    @cached_property
    def slots(self) -> Value:
        starts = np.cumsum([0, *self.slot_counts[:-1]], dtype=np.int64)
        return self.graph.add("Codes", setting=(self.texts, self.missing)) + starts[:, None]

    @cached_property
    def slot_indicators(self) -> Indices:
        """The linear feature that each slot sets to one, or −1."""
        places = [
            np.where(each.indicators < 0, -1, self.linear_starts[each.column] + each.indicators)
            for each in self.texts
        ]
        return np.concatenate([np.zeros(0, np.intp), *places])

    @cached_property
    def slot_codes(self) -> Floats:
        """The value that each slot has in the trees' matrix."""
        values = []
        for each in self.texts:
            known = self.encoding.categories[self.tree_starts[each.column]] or []
            codes: dict[str | None, int] = {label: code for code, label in enumerate(known)}
            values += [codes.get(label, np.nan) for label in (*each.categories, RARE, None)]
        return np.array(values, dtype=np.float64)

    @cached_property
    def trees(self) -> Value:
        """The trees' matrix."""
        starts = self.tree_starts
        blocks = [] if starts else [(self.zeros, [0])]
        if self.numeric:
            blocks.append((self._numbers, [starts[each.column] for each in self.numeric]))
        for line, each in enumerate(self.numeric):
            if each.cycles:
                places = [starts[each.column] + 1 + k for k in range(len(each.cycles))]
                blocks.append((self._numbers.lines([line]) % _cycle_days(each), places))
        if self.texts:
            codes = self.slots.entries(self.slot_codes)
            blocks.append((codes, [starts[each.column] for each in self.texts]))
        if self.encoding.in_time:
            names = [] if self.encoding.timeline is None else self.encoding.timeline.names
            places = list(range(self.tree_width, self.tree_width + len(names) + 1))
            blocks.append((self.graph.stack([*self._calendar(), self.times]), places))
        return self._in_order(blocks)

    @cached_property
    def linear(self) -> tuple[Value, Indices]:
        """The linear features other than the categories' indicators, and their places."""
        blocks = self._standardised() if self.numeric else []
        blocks += self._waves()
        places = np.array([place for _, places in blocks for place in places], dtype=np.intp)
        lines = self.graph.stack([value for value, _ in blocks] or [self.zeros])
        kept = np.flatnonzero(places >= 0)
        return lines if 0 < len(kept) == len(places) else lines.lines(kept), places[kept]

    @cached_property
    def words(self) -> list[Value]:
        """For each text, the positions of each row's different words, padded with their count."""
        return [self.graph.add("Words", setting=each) for each in self.encoding.words]

    @cached_property
    def _numbers(self) -> Value:
        """A line for each of the ``numeric`` codings."""
        encoding, derived = self.encoding, self.encoding.derived
        given = [each for each in self.numeric if each.column not in derived]
        blocks: list[tuple[Value, list[str]]] = []
        if names := [each.column for each in given if each.kind != "date"]:
            blocks.append((self.graph.add("Numbers", setting=names), names))
        if names := [each.column for each in given if each.kind == "date"]:
            blocks.append((self._days(names), names))
        if encoding.dates:
            days = self._days(list(encoding.dates))
            parts = self.times - days, days % YEAR, days.apply("Floor") % 7.0
            by_part = zip(*map(date_parts, encoding.dates), strict=True)
            blocks += zip(parts, map(list, by_part), strict=True)
        for each in encoding.words:
            length = self.graph.add("Length", setting=each.column)
            blocks.append(((length + 1.0).log(), [length_name(each.column)]))
        lines = {each.column: line for line, each in enumerate(self.numeric)}
        placed = [(value, [lines.get(name, -1) for name in names]) for value, names in blocks]
        numbers = self._in_order(placed)
        for text in self.missing:
            gap_values = _gap_values(text)
            of_lines = column([gap_values.get(each.kind, np.nan) for each in self.numeric])
            numbers = numbers.apply("Equal", of_lines).choose(np.nan, numbers)
        return numbers

    def _days(self, names: list[str]) -> Value:
        # polars divides by way of the reciprocal, and a tree may split on the last digit.
        return self.graph.add("Microseconds", setting=names) * (1 / _DAY)

    def _standardised(self) -> list[tuple[Value, list[int]]]:
        """The blocks of `NumberCoding.linear`, with the place −1 for a line that it leaves out."""
        numbers, gaps = self._numbers, self._numbers.apply("IsNaN")
        means = column([each.mean for each in self.numeric])
        scales = column([each.scale or 1.0 for each in self.numeric])
        value_places, flag_places, blocks = [], [], []
        for line, each in enumerate(self.numeric):
            start, count = self.linear_starts[each.column], len(each.linear_names())
            value_places.append(start if each.scale else -1)
            flag_places.append(start + count - 1 if each.flags_gaps else -1)
            if each.cycles:
                waves = _sines_and_cosines(numbers.lines([line]) / _cycle_days(each), each.cycles)
                places = list(range(start + 1, start + 1 + 2 * len(each.cycles)))
                blocks.append((gaps.lines([line]).choose(0.0, waves), places))
        blocks.append((gaps.choose(0.0, (numbers - means) / scales), value_places))
        if max(flag_places) >= 0:
            blocks.append((gaps.cast(np.float64), flag_places))
        return blocks

    def _waves(self) -> list[tuple[Value, list[int]]]:
        """The blocks of `Timeline.waves`."""
        timeline = self.encoding.timeline
        if timeline is None or not timeline.names:
            return []
        waves = timeline.waves(np.arange(*calendar_span(timeline)))
        lines = []
        if harmonics := timeline.harmonics:
            turns = self.times * column([harmonic / days for _, days, harmonic in harmonics])
            lines.append(_sines_and_cosines(turns, harmonics))
        if indicators := list(waves.values())[2 * len(harmonics) :]:
            lines.append(self._by_day(indicators))
        places = list(range(self.linear_width, self.linear_width + len(waves)))
        return [(self.graph.stack(lines), places)] if lines else []

    def _calendar(self) -> list[Value]:
        """The lines of `Timeline.calendar`. All but the hour, which is first, go by the day."""
        timeline = self.encoding.timeline
        if timeline is None or not timeline.names:
            return []
        by_day = timeline.calendar(np.arange(*calendar_span(timeline)))
        lines = []
        if "hour" in timeline.names:
            lines.append(((self.times - self._midnights) * 1440.0).apply("Round") / 60.0)
            by_day = by_day[1:]
        return [*lines, self._by_day(by_day)] if by_day else lines

    def _by_day(self, columns: list[Floats]) -> Value:
        """The values of each row's day, from whole numbers for all days of the calendar."""
        entries = self._day.entries(np.column_stack(columns).astype(np.int16))
        return entries.cast(np.float64).apply("SumOfLines").apply("Transpose")

    @cached_property
    def _day(self) -> Value:
        assert self.encoding.timeline is not None
        first, _ = calendar_span(self.encoding.timeline)
        return (self._midnights - first).cast(np.int64)

    @cached_property
    def _midnights(self) -> Value:
        return self.times.apply("Floor")

    def _in_order(self, blocks: list[tuple[Value, list[int]]]) -> Value:
        """The lines of the blocks, each at its place. Those with the place −1 are left out."""
        places = np.concatenate([places for _, places in blocks])
        stacked = self.graph.stack([value for value, _ in blocks])
        if np.array_equal(places, np.arange(len(places))):
            return stacked
        return stacked.lines(np.argsort(places)[np.sum(places < 0) :])


def calendar_span(timeline: Timeline) -> tuple[float, float]:
    """The first day of a graph's calendar, and the day after its last."""
    margin = CALENDAR_YEARS * YEAR
    return float(np.floor(timeline.first - margin)), float(np.ceil(timeline.end + margin))


def _starts(encoding: Encoding, names: str) -> tuple[dict[str, int], int]:
    """Where each coding's features start, and how many there are. Without any, zeros stand in."""
    edges = np.cumsum([0, *(len(getattr(each, names)()) for each in encoding.codings)]).tolist()
    starts = {each.column: start for each, start in zip(encoding.codings, edges, strict=False)}
    return starts, max(edges[-1], 1)


def _gap_values(text: str) -> dict[str, float]:
    """The number and the date that one of an encoder's ``missing`` texts stands for, or NaN."""
    cell = pl.Series([text])
    day, swapped = (as_floats(parse_dates(cell, order))[0] for order in DATE_ORDERS)
    number = as_floats(cell.cast(pl.Float64, strict=False))[0]
    return {"number": number, "date": day if day == swapped else np.nan}


def _cycle_days(coding: NumberCoding) -> Floats:
    return column([CYCLES[cycle] for cycle in coding.cycles])


def _sines_and_cosines(turns: Value, cycles: Sized) -> Value:
    """The sine and then the cosine of each line, which counts the turns of one of the cycles."""
    twice = turns.lines(np.repeat(np.arange(len(cycles)), 2))
    return ((twice + column([0, 0.25] * len(cycles))) * (2 * np.pi)).apply("Sin")
