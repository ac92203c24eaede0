"""How the score of each kind of term is split among the user's columns."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import roots_sh_legendre

from ..._data.arrays import slices
from ..._estimators.encoding import Encoding, Features
from ..._typing import Floats, Matrix
from ..blend import Blend
from ..correction import Scope
from ..entities import Key, LookupTerm
from ..members import BasisTerm, KernelTerm, LinearTerm, Member, Term, TreeTerm, TrendTerm
from ..origins import Origins, linear_origins, tree_origins, word_origins
from .attribution import Attribution

_ENOUGH_CENTRES = 200
# Of the Gauss–Legendre rule by which a kernel's gradient is integrated.
_NODES = 8


class TermAttributions:
    """Splits the scores of the rows X among ``columns``.

    A split has shape (scores, rows, columns + 1). Its last place is the baseline, which also takes
    what comes from no column.
    """

    def __init__(self, X: Any, columns: Sequence[str], encoding: Encoding) -> None:
        self.features = Features(X, encoding)
        self.encoding = encoding
        self.places = {name: place for place, name in enumerate([*columns, None])}

    def scores(self, terms: Sequence[Term]) -> Attribution:
        nothing = np.zeros((1, self.features.n_rows, len(self.places)))
        split = sum(map(self._split, terms), nothing)
        return Attribution(split.sum(axis=2), split[..., -1], split[..., :-1])

    def mean(
        self, blend: Blend, of_member: Callable[[Member], Attribution], n_lines: int
    ) -> Attribution:
        pairs = zip(blend.members, blend.row_weights(self.features), strict=True)
        weighted: list[Attribution] = [of_member(each) * w for each, w in pairs if np.any(w)]
        return sum(weighted[1:], weighted[0])

    def holds(self, scope: Scope) -> Floats:
        return scope.holds(self.features.trees).astype(np.float64)

    def _split(self, term: Term) -> Floats:
        features = self.features
        match term:
            case LinearTerm():
                matrix = term.limits.clip(features.linear)
                return self._products(matrix, term.limits.means, term.coef, self._linear_origins)
            case BasisTerm():
                return self._basis(term)
            case TrendTerm():
                middle = term.slope[:, None] * (term.first - term.last) / 2
                of_time = self._shared(term.scores(features) - middle, [self.encoding.time_column])
                return of_time + self._shared(middle, [None])
            case LookupTerm():
                # A level that all rows share, but only the later ones, is an effect of the time.
                of_all = self.encoding.time_column if np.isfinite(term.after) else None
                return self._shared(term.scores(features), self._of_key(term.key) or [of_all])
            case KernelTerm():
                return self._kernel(term)
            case TreeTerm():
                return self._trees(term)

    def _products(
        self, matrix: Matrix, means: Floats | None, coef: Floats, origins: Origins
    ) -> Floats:
        """Split ``matrix @ coef``, from a baseline at the features' ``means``."""
        means = np.zeros(len(coef)) if means is None else means
        sums = self._sums(origins)
        splits = []
        for line in coef.T:
            by_column = sums.multiply(line[:, None]).toarray()
            split = matrix @ by_column - means @ by_column
            split[:, -1] += means @ line
            splits.append(split)
        return np.array(splits)

    def _basis(self, term: BasisTerm) -> Floats:
        basis = term.basis
        pairs = zip(basis.columns, basis.widths, strict=True)
        origins = [self._tree_origins[column] for column, width in pairs for _ in range(width)]
        origins += word_origins(self.encoding)
        return self._products(basis.matrix(self.features), term.means, term.coef, origins)

    def _kernel(self, term: KernelTerm) -> Floats:
        """Integrated gradients, less their mean over the centres, which stand in for the rows."""
        X, sums = self.features.linear, self._sums(self._linear_origins)
        some_centres = term.centres[:: 1 + len(term.centres) // _ENOUGH_CENTRES]
        usual = _integrated_gradients(term, some_centres).mean(axis=1, keepdims=True)
        blocks = [_integrated_gradients(term, X[rows]) for rows in slices(len(X), 1024)]
        split = np.array([line @ sums for line in np.hstack(blocks) - usual])
        split[..., -1] += term.scores(self.features) - split.sum(axis=2)
        return split

    def _trees(self, term: TreeTerm) -> Floats:
        """LightGBM's Shapley values. Those of a history go to the columns of its key."""
        matrix = term.matrix(self.features)
        found = term.booster.predict(matrix, pred_contrib=True, num_iteration=term.rounds)
        values = found.reshape(len(matrix), -1, matrix.shape[1] + 1).swapaxes(0, 1)
        position = len(self._tree_origins)
        sums = self._sums(self._tree_origins)
        split = np.array([line[:, :position] @ sums for line in values])
        split[..., -1] += values[..., -1]
        for each in term.inputs:
            stop = position + len(each.summary) + 1
            split += self._shared(values[..., position:stop].sum(axis=2), self._of_key(each.key))
            position = stop
        return split

    def _shared(self, scores: Floats, origins: Origins) -> Floats:
        """Split the scores evenly among some columns."""
        shares = np.zeros(len(self.places))
        shares[[self.places[name] for name in origins]] = 1.0
        return np.asarray(scores[..., None] * (shares / shares.sum()))

    def _sums(self, origins: Origins) -> Matrix:
        """The matrix that adds up the features of each column."""
        cells = np.arange(len(origins)), [self.places[name] for name in origins]
        return sparse.csr_array((np.ones(len(origins)), cells), (len(origins), len(self.places)))

    def _of_key(self, key: Key) -> Origins:
        return [self._tree_origins[column] for column in key.columns]

    @cached_property
    def _linear_origins(self) -> Origins:
        return linear_origins(self.encoding)

    @cached_property
    def _tree_origins(self) -> Origins:
        return tree_origins(self.encoding)


def _integrated_gradients(term: KernelTerm, X: Floats) -> Floats:
    """Each feature's part of the change on the straight way from the mean centre to each row.

    The result has shape (scores, rows, features). See Sundararajan, Taly and Yan (2017).
    """
    origin = term.centres.mean(axis=0)
    X, centres = X - origin, term.centres - origin
    norms, products = np.vecdot(X, X)[:, None], X @ centres.T

    def kernel(t: float) -> Floats:
        squares = t**2 * norms - 2 * t * products + np.vecdot(centres, centres)
        return np.asarray(np.exp(-term.gamma * squares))

    mean, moment = np.zeros((2, *products.shape))
    for t, weight in zip(*roots_sh_legendre(_NODES), strict=True):
        weighted = weight * kernel(t)
        mean += weighted
        moment += t * weighted
    changes = (kernel(1.0) - kernel(0.0)) @ term.coef
    parts = []
    for coef, change in zip(term.coef.T, changes.T, strict=True):
        part = 2 * term.gamma * X * ((mean * coef) @ centres - X * (moment @ coef)[:, None])
        # What the quadrature misses of a far row goes to the features that make it far.
        missed = (change - part.sum(axis=1))[:, None]
        parts.append(part + missed * X**2 / np.where(norms > 0, norms, 1.0))
    return np.array(parts)
