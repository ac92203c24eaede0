"""What marginal and conditional CVaR have in common: a fraction, and the columns that matter."""

from abc import ABC
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._data.groups import is_missing
from ..._errors import InputError
from ..._solvers.linear.rows import dense
from ..._solvers.sample import Sample
from ..._spelling import option
from ..._typing import Floats
from ..adversary import Adversary
from ..base import Shift
from ..options import check_columns, positions_of, set_fields
from ..reweighting.polytopes import CVaR

_MAX_FEATURES = 1000


@dataclass(frozen=True)
class Covariate(Shift, ABC):
    """A CVaR whose adversary is limited by what some columns say of each row."""

    fraction: float
    _: KW_ONLY
    columns: Any = ()

    kind = "covariate"
    size_field = "fraction"
    size_falls = True
    plain_size = 1.0
    needs_features = True
    reads_table = True

    def __post_init__(self) -> None:
        columns = check_columns(self.columns, "columns")
        set_fields(self, fraction=CVaR(self.fraction).fraction, columns=columns)

    @property
    def default_by(self) -> None:
        return None

    @property
    def is_plain(self) -> bool:
        return self.fraction == 1

    def default_radii(self) -> list[float]:
        return CVaR(self.fraction).default_radii()

    def features(self, rows: Sample) -> tuple[Floats, list[str]]:
        """The chosen columns as numbers, and their names. Text and gaps become indicators."""
        X = rows.columns
        if X is None:
            raise InputError(
                f"{option('shift', str(self))} needs the rows' features. Pass them as X=."
            )
        if hasattr(X, "columns"):
            names = [str(name) for name in X.columns]
            chosen = positions_of(self.columns, names) or range(len(names))
            table = {names[i]: _values(X[X.columns[i]]) for i in chosen}
        else:
            X = sparse.csc_array(X) if sparse.issparse(X) else _as_matrix(X)
            chosen = positions_of(self.columns, [None] * X.shape[1]) or range(X.shape[1])
            self._check_width(len(chosen))
            values = dense(X[:, list(chosen)])
            table = {f"column {i}": _values(c) for i, c in zip(chosen, values.T, strict=True)}
        numbers: dict[str, Floats] = {}
        for name, column in table.items():
            numbers |= self._numbers(name, column, len(numbers))
        return np.array(list(numbers.values()), dtype=np.float64).T, list(numbers)

    def _numbers(self, name: str, column: Any, before: int) -> dict[str, Floats]:
        """One column as named numeric features. ``before`` counts those of earlier columns."""
        if column.dtype.kind == "M":
            column = column - np.datetime64("1970")
        if column.dtype.kind == "m":
            column = column / np.timedelta64(1, "D")
        if column.dtype.kind not in "biuf":
            levels, codes = np.unique(column.astype(str), return_inverse=True)
            self._check_width(before + len(levels))
            return {f"{name} = {level}": codes == code for code, level in enumerate(levels)}
        values = column.astype(np.float64)
        gaps = ~np.isfinite(values)
        if not gaps.any():
            return {name: values}
        values[gaps] = 0.0 if gaps.all() else np.median(values[~gaps])
        return {name: values, f"{name} = missing": gaps}

    def _check_width(self, width: int) -> None:
        if width > _MAX_FEATURES:
            raise InputError(
                f"{option('shift', str(self))} takes up to {_MAX_FEATURES:,} columns and "
                f"categories, but has at least {width:,}. Name those that matter, as in "
                f"'{self.name}:0.2,columns=age,job'."
            )


def _as_matrix(X: Any) -> Any:
    """Rows as a matrix. In a list, numbers stay numbers beside text."""
    return np.reshape(np.array(X, dtype=object) if isinstance(X, list) else X, (len(X), -1))


def _values(column: Any) -> Any:
    """A column as an array of its own type: codes such as "01" stay text, and times stay times."""
    if getattr(column.dtype, "tz", None):
        column = column.dt.tz_convert(None)
    values = np.asarray(column)
    if getattr(column.dtype, "name", None) == "category":
        return values.astype(str)
    if values.dtype.kind != "O":
        return values
    cells = [None if is_missing(cell) else cell for cell in values]
    known = [cell for cell in cells if cell is not None]
    if all(isinstance(cell, Real | Decimal | np.bool_) for cell in known):
        return np.array(cells, dtype=np.float64)
    if all(isinstance(cell, date) and not getattr(cell, "tzinfo", None) for cell in known):
        return np.array(cells, dtype="datetime64[us]")
    return values


@dataclass(frozen=True, eq=False)
class CovariateAdversary(Adversary):
    """``respond`` finds the worst mix from a fraction, one vector of losses and their shares."""

    respond: Callable[[float, Floats, Floats], Floats]

    is_costly = True

    def mix(self, losses: Floats, shares: Floats | None = None) -> Floats:
        losses, shares = np.broadcast_arrays(losses, self.shares if shares is None else shares)
        if self.shift.is_plain:
            return shares.copy()
        pairs = zip(np.atleast_2d(losses), np.atleast_2d(shares), strict=True)
        mixes = [self.respond(self.shift.fraction, *pair) for pair in pairs]
        return np.reshape(mixes, losses.shape)

    def path(self, steps: int) -> list[Self]:
        smallest = min(max(self.shares.min(), 0.01), self.shift.fraction)
        return [self.resized(fraction) for fraction in np.geomspace(1, smallest, steps)]
