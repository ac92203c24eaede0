"""The scores of each kind of term as nodes, and the graph of a whole model."""

import operator
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial, reduce

import numpy as np

from ..._estimators.encoding import Encoding
from ..._typing import Floats
from .. import flow
from ..blend import Blend
from ..correction import Scope
from ..entities import History, Key, LookupTerm
from ..members import (
    WORD_SCALE,
    BasisTerm,
    KernelTerm,
    LinearTerm,
    Member,
    Term,
    TreeTerm,
    TrendTerm,
)
from ..model import Model
from .features import GraphFeatures
from .nodes import Graph, Value, column


def trace(model: Model) -> Value:
    """The node of the predictions of a model that passes `flow.check_built_in`."""
    return flow.predictions(model, cache(partial(_Terms, Graph())))


class _Terms:
    """Adds terms to a graph. One row costs about as much for each node, so they are few."""

    def __init__(self, graph: Graph, encoding: Encoding) -> None:
        self.graph = graph
        self.encoding = encoding
        self.features = GraphFeatures(graph, encoding)
        self._cells = cache(self._find_cells)

    def scores(self, terms: Sequence[Term]) -> Value:
        lookups = [each for each in terms if isinstance(each, LookupTerm)]
        scores = [self._scores(each) for each in terms if not isinstance(each, LookupTerm)]
        scores += [self._lookups(lookups)] if lookups else []
        return reduce(operator.add, scores or [self.features.zeros])

    def mean(self, blend: Blend, of_member: Callable[[Member], Value], n_lines: int) -> Value:
        lines = self.graph.stack(list(map(of_member, blend.members)))
        sums = np.tile(np.eye(n_lines), len(blend.members))
        weights, timeline = np.repeat(blend.weights, n_lines), self.encoding.timeline
        if blend.past_weights is None or timeline is None:
            return lines.mixed(sums * weights)
        is_later = self.features.times.apply("Greater", timeline.last)
        past_weights = np.repeat(blend.past_weights, n_lines)
        return is_later.choose(lines.mixed(sums * weights), lines.mixed(sums * past_weights))

    def holds(self, scope: Scope) -> Value:
        values = self.features.trees.lines([scope.column])
        codes = values.apply("IsNaN").choose(-1.0, values)
        return codes.apply("Find", setting=(scope.codes, 1, 0)).cast(np.float64).at_most(1.0)

    def _scores(self, term: Term | History) -> Value:
        match term:
            case LinearTerm():
                return self._linear(term)
            case TrendTerm():
                times = self.features.times.at_least(term.first).at_most(term.last)
                return (times - term.last) * column(term.slope)
            case BasisTerm():
                return self._basis(term)
            case KernelTerm():
                return self._kernel(term)
            case History():
                return self._history(term)
        assert isinstance(term, TreeTerm)
        matrix = self._tree_rows
        if term.inputs:
            lines = self.graph.stack([self.features.trees, *map(self._scores, term.inputs)])
            matrix = lines.apply("Transpose")
        return matrix.apply("Trees", setting=term).apply("Transpose")

    @cached_property
    def _tree_rows(self) -> Value:
        return self.features.trees.apply("Transpose")

    def _linear(self, term: LinearTerm) -> Value:
        features, coef = self.features, term.coef
        lines, places = features.linear
        low = np.full(len(coef), -np.inf) if term.limits.low is None else term.limits.low
        high = np.full(len(coef), np.inf) if term.limits.high is None else term.limits.high
        clipped = lines.at_least(column(low[places])).at_most(column(high[places]))
        at_zero, at_one = np.clip(0.0, low, high), np.clip(1.0, low, high)
        if getattr(self.encoding.for_linear, "sparse_output_", False):
            # The zeros of a sparse matrix are never clipped.
            if at_zero[places].any():
                clipped = lines.apply("Equal", 0.0).choose(0.0, clipped)
            at_zero = np.zeros(len(coef))
        scores = clipped.mixed(coef[places].T) if len(places) else features.zeros
        if not features.texts:
            return scores
        indicators = features.slot_indicators
        effects = _with_zeros((at_one - at_zero)[:, None] * coef)[indicators]
        # Every row has one slot of the first column, which so carries what all rows share.
        effects[: features.slot_counts[0]] += _with_zeros(at_zero[:, None] * coef)[indicators].sum(
            0
        )
        return scores + features.slots.total_of(effects)

    def _kernel(self, term: KernelTerm) -> Value:
        features = self.features
        lines, places = features.linear
        if features.texts:
            slots = np.flatnonzero(features.slot_indicators >= 0)
            texts = np.repeat(np.arange(len(features.texts)), features.slot_counts)
            indicators = features.slots.lines(texts[slots]).apply("Equal", slots[:, None])
            lines = self.graph.stack([lines, indicators.cast(np.float64)])
            places = np.r_[places, features.slot_indicators[slots]]
        norms = (lines * lines).mixed(np.ones((1, len(places))))
        products = lines.mixed(-2 * term.centres[:, places])
        squares = products + norms + column(np.vecdot(term.centres, term.centres))
        return (squares * -term.gamma).exp().mixed(term.coef.T)

    def _basis(self, term: BasisTerm) -> Value:
        features, basis = self.features, term.basis
        *blocks, of_words = np.split(term.coef, np.cumsum(basis.widths))
        starts = [features.tree_starts[each.column] for each in features.texts]
        slot_columns = np.repeat(starts, features.slot_counts)
        effects = np.zeros((len(slot_columns), term.coef.shape[1]))
        splines = []
        for position, knots, is_category, coef in zip(
            basis.columns.tolist(), basis.knots, basis.is_category, blocks, strict=True
        ):
            if is_category:
                slots = (slot_columns == position) & np.isin(features.slot_codes, knots)
                effects[slots] = coef[np.searchsorted(knots, features.slot_codes[slots])]
            else:
                splines.append((position, knots, coef))
        scores = [self._splines(splines)] if splines else []
        scores += [features.slots.total_of(effects)] if features.texts else []
        for coding, words in zip(self.encoding.words, features.words, strict=True):
            coef, of_words = np.split(of_words, [len(coding.words)])
            weights = column(coding.weights)
            # A word's weight is one at least, so the floor only serves texts without any.
            length = words.total_of(_with_zeros(weights**2)).at_least(1.0).apply("Sqrt")
            scores.append(words.total_of(_with_zeros(WORD_SCALE * weights * coef)) / length)
        return reduce(operator.add, scores)

    def _splines(self, splines: list[tuple[int, Floats, Floats]]) -> Value:
        """A spline is its first value plus a ramp for each piece. A gap stays at the first."""
        positions, knots, coefs = zip(*splines, strict=True)
        gaps = self.features.trees.apply("IsNaN")
        of_gaps = np.array([coef[-1] - coef[0] for coef in coefs])
        scores = gaps.lines(positions).cast(np.float64).mixed(of_gaps.T)
        scores += column(sum(coef[0] for coef in coefs))
        pieces = np.repeat(positions, [len(each) - 1 for each in knots])
        if not len(pieces):
            return scores
        starts = column(np.concatenate([each[:-1] for each in knots]))
        widths = column(np.concatenate([np.diff(each) for each in knots]))
        rises = np.vstack([np.diff(coef[:-1], axis=0) for coef in coefs])
        values = gaps.choose(-np.inf, self.features.trees).lines(pieces)
        return scores + (values - starts).at_least(0.0).at_most(widths).mixed((rises / widths).T)

    def _lookups(self, terms: list[LookupTerm]) -> Value:
        cells = self._cells(tuple(each.key for each in terms))
        effects = cells.entries(np.concatenate([*(each.effects for each in terms), [0.0]]))
        applies = self.features.times.apply("Greater", column([each.after for each in terms]))
        return applies.choose(effects, 0.0).mixed(np.ones((1, len(terms))))

    def _history(self, history: History) -> Value:
        table = np.vstack([history.summary, -history.last_seen]).T
        table = np.vstack([table, np.full(table.shape[1], np.nan)])
        is_age = np.arange(table.shape[1]) == len(history.summary)
        return self._cells((history.key,)).total_of(table) + self.features.times * column(is_age)

    def _find_cells(self, keys: tuple[Key, ...]) -> Value:
        """A line for each key with each row's cell, counted on from those of the keys before.

        An unknown cell has the number after the last.
        """
        positions = sorted({position for key in keys for position in key.columns})
        levels = [_all_levels(keys, position) for position in positions]
        # A cell's number has a digit for each of its columns, which is zero for an unknown value.
        place_values = np.zeros((len(keys), max(len(positions), 1)))
        numbers = []
        for line, key in enumerate(keys):
            number, place_value = np.full(len(key), line), len(keys)
            for position, values in zip(key.columns, key.values(), strict=True):
                j = positions.index(position)
                number += place_value * (np.searchsorted(levels[j], values) + 1)
                place_values[line, j] = place_value
                place_value *= len(levels[j]) + 1
            numbers.append(number)
        digits = [
            self.features.trees.lines([position]).apply("Find", setting=(known, 1, 0))
            for position, known in zip(positions, levels, strict=True)
        ]
        stacked = self.graph.stack(digits).cast(np.float64) if digits else self.features.zeros
        found = stacked.mixed(place_values) + column(np.arange(len(keys)))
        known = np.concatenate(numbers).astype(np.float64)
        return found.apply("Find", setting=(known, 0, len(known)))


def _all_levels(keys: Sequence[Key], position: int) -> Floats:
    """The values that any of the keys knows in one column of the trees' matrix."""
    known = [key.levels[key.columns.index(position)] for key in keys if position in key.columns]
    return np.unique(np.concatenate(known))


def _with_zeros(table: Floats) -> Floats:
    """The table with a last line of zeros, for what has no effect."""
    return np.vstack([table, np.zeros(table.shape[1])])
