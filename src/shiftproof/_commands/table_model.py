"""A saved model, seen as a function of a table's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from .._data.exposure import as_totals
from .._data.instants import Instants, time_order
from .._data.labels import label_texts
from .._data.roles import Roles
from .._errors import InputError
from .._features.codings import NumberCoding, TextCoding
from .._features.summary import as_floats
from .._model.card import Card
from .._model.estimator import ModelEstimator
from .._scikit import is_classifier
from .._spelling import option
from .._store.model_file import load
from .._tables.names import find_column, match_columns, require_columns, unique_names
from .._tables.options import Schema, log
from .._text import listing
from .._typing import Floats, Labels
from .column_kinds import column_kinds, encoder_of, reads_nan
from .inputs import numbers_in
from .reasons import reasons

# In standard deviations. By Chebyshev's inequality, at most 1% of the training rows lie farther.
_FAR = 10
# A share's mean and standard deviation add up to less than this.
_SHARE = 1.5


@dataclass(frozen=True)
class TableModel:
    """An estimator, and how to read a table for it. Without column names, ``kinds`` is empty."""

    estimator: Any
    schema: Schema
    needs_exposure: bool = False

    @property
    def roles(self) -> Roles:
        return self.schema.roles

    @property
    def may_predict_rates(self) -> bool:
        """Whether it is a regression that is not known to have been trained without exposure."""
        from_table = self.roles.target is not None
        return self.classes is None and (self.roles.exposure is not None or not from_table)

    def with_exposure(self, column: str | None) -> "TableModel":
        """A model of rates with this column of exposure, which tables must then have."""
        if column is None or not self.may_predict_rates:
            return self
        roles = replace(self.roles, exposure=column)
        return TableModel(self.estimator, replace(self.schema, roles=roles), needs_exposure=True)

    def own_column(self, role: str, columns: Sequence[str]) -> str | None:
        """The model's "weight" or "unit", if it had one and that is among the ``columns``."""
        name: str | None = getattr(self.roles, role)
        if name is None or match_columns(columns, [name]):
            return name
        log.warning(
            f"The model was fitted with {option(role, name)}. This table has no such column, so "
            f"each row {'counts alike' if role == 'weight' else 'stands alone'}."
        )
        return None

    def instants(self, frame: pl.DataFrame) -> Instants | None:
        """The times of the model's own column, if the table has complete dates or numbers there."""
        for name in match_columns(frame.columns, filter(None, [self.roles.time])).values():
            column = frame[name]
            is_ordered = column.dtype.is_integer() or column.dtype in (pl.Date, pl.Datetime)
            if is_ordered and not column.has_nulls():
                return time_order(column)
        return None

    def time_beside(self, frame: pl.DataFrame) -> pl.Series | None:
        """Each row's time, if the model was validated in time but that column is no feature."""
        if not isinstance(self.estimator, ModelEstimator) or self.roles.time is None:
            return None
        timeline = self.estimator.model_.blend.encoding.timeline
        if timeline is None or timeline.column is not None or timeline.unit == "rank":
            return None
        found = match_columns(frame.columns, [self.roles.time])
        return frame[found[self.roles.time]] if found else None

    def exposure(self, frame: pl.DataFrame) -> Floats | None:
        """Each row's exposure, if the model has such a column and the table too."""
        name = self.roles.exposure
        if name is None:
            return None
        if not self.needs_exposure and not match_columns(frame.columns, [name]):
            log.warning(
                f"The table has no column {name!r}, so predictions are per unit of exposure.",
                extra={"topic": "exposure"},
            )
            return None
        return numbers_in(frame, name, option("exposure"))

    @property
    def classes(self) -> Labels | None:
        return self.estimator.classes_ if is_classifier(self.estimator) else None

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    @property
    def features(self) -> list[str]:
        return [name for name in self.schema.kinds if name != self.roles.target]

    def predict(self, frame: pl.DataFrame) -> Labels:
        """One prediction per row, over its exposure. Values unlike those of training are noted."""
        X = self.select(frame)
        predictions: Labels = as_totals(self.estimator.predict(X), self.exposure(frame))
        if encoder := encoder_of(self.estimator):
            for coding in (each for each in encoder.codings_ if each.column in self.features):
                if isinstance(coding, TextCoding):
                    _note_unseen(coding, X[coding.column])
                elif isinstance(coding, NumberCoding):
                    _note_far(coding, X[coding.column])
        return predictions

    def predict_proba(self, frame: pl.DataFrame) -> Floats:
        """One column per class."""
        probabilities: Floats = self.estimator.predict_proba(self.select(frame))
        return probabilities

    def scores(self, frame: pl.DataFrame) -> Labels:
        """Probabilities if the model gives any, and else predictions per unit. Nothing is noted."""
        method = self.estimator.predict_proba if self.has_probabilities else self.estimator.predict
        return np.asarray(method(self.select(frame)))

    def inputs(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The columns that the model takes. Without names, it takes all."""
        return frame[require_columns(frame.columns, self.features)] if self.features else frame

    @property
    def feature_schema(self) -> Schema:
        """The schema of a table to predict for, which need not have the target."""
        return replace(self.schema, kinds={name: self.schema.kinds[name] for name in self.features})

    def results(
        self,
        features: pl.DataFrame,
        written: pl.DataFrame,
        ids: Sequence[str],
        probabilities: bool,
        coverage: float | None = None,
        n_reasons: int | None = None,
    ) -> pl.DataFrame:
        """The ``ids`` as written, the prediction, and any probabilities, bounds, set or reasons."""
        names = ["prediction"]
        columns = [pl.Series(self.predict(features).tolist())]
        if probabilities and self.classes is not None:
            names += [f"probability_{label}" for label in self.classes.tolist()]
            columns += map(pl.Series, self.predict_proba(features).T)
        more = [] if coverage is None else [self._covering(features, coverage)]
        if n_reasons is not None:
            X = self.select(features)
            more.append(reasons(self.estimator, X, self.exposure(features), n_reasons))
        for table in more:
            names += table.columns
            columns += table.get_columns()
        copied = [written[find_column(written.columns, name, option("id"))] for name in ids]
        header = unique_names([*names, *(column.name for column in copied)])
        header = header[len(names) :] + header[: len(names)]
        return pl.DataFrame(dict(zip(header, copied + columns, strict=True)))

    def _covering(self, frame: pl.DataFrame, coverage: float) -> pl.DataFrame:
        """Each row's bounds, or its set of classes with bars between them.

        If a label holds a bar, a backslash goes before each bar and backslash in a label.
        """
        X = self.select(frame)
        if self.classes is None:
            bounds = self.estimator.predict_interval(X, coverage, exposure=self.exposure(frame))
            return pl.DataFrame(bounds, schema=["lower", "upper"], orient="row")
        names = pl.Series(label_texts(self.classes), dtype=pl.String)
        if names.str.contains("|", literal=True).any():
            names = names.str.replace_all(r"[|\\]", r"\$0")
        labels = names.to_numpy()
        members = self.estimator.predict_set(X, coverage)
        sets, which = np.unique(members, axis=0, return_inverse=True)
        texts = pl.Series(["|".join(labels[chosen]) for chosen in sets], dtype=pl.String)
        return pl.DataFrame({"prediction_set": texts[which.ravel()]})

    def select(self, frame: pl.DataFrame) -> Any:
        """The table in the form that the estimator takes."""
        if self.features:
            selected = self.inputs(frame)
            selected = selected.rename(dict(zip(selected.columns, self.features, strict=True)))
            return _with_nan(selected) if reads_nan(self.estimator) else selected
        expected = self.estimator.n_features_in_
        if self.roles.exposure and frame.width > expected:
            frame = frame.drop(match_columns(frame.columns, [self.roles.exposure]).values())
        if frame.width != expected or not all(dtype.is_numeric() for dtype in frame.dtypes):
            raise InputError(
                f"The model was trained on {expected} columns of numbers without names, but the "
                f"table has {listing(frame.columns)}. Pass just those columns, in their order."
            )
        return frame.to_numpy()


def as_table_model(model: Any) -> TableModel:
    """Take a fitted model or its file, whether the command line or Python made it."""
    is_file = isinstance(model, str | PathLike)
    estimator = load(model) if is_file else model
    if not hasattr(estimator, "predict"):
        source = f"{model} holds" if is_file else "The model is"
        raise InputError(f"{source} a {type(estimator).__name__}, which does not predict.")
    card: Card = getattr(estimator, "card_", Card())
    names = tuple(getattr(estimator, "feature_names_in_", ()))
    schema = card.schema or Schema(kinds=column_kinds(estimator), names=names)
    codings = getattr(encoder_of(estimator), "codings_", ())
    numbers = (each for each in codings if isinstance(each, NumberCoding))
    above_one = tuple(each.column for each in numbers if abs(each.mean) + each.scale > _SHARE)
    return TableModel(estimator, replace(schema, above_one=above_one))


def remember_table(estimator: ModelEstimator, schema: Schema) -> None:
    """Note on the model's card how its table was read, so that later ones are read alike."""
    card = replace(estimator.card_, schema=schema)
    estimator.model_ = replace(estimator.model_, card=card)


def _with_nan(frame: pl.DataFrame) -> pl.DataFrame:
    """Gaps in text as NaN, which is what scikit-learn's imputers and encoders learn from pandas."""
    return frame.with_columns(
        pl.Series(column.name, [np.nan if x is None else x for x in column], dtype=pl.Object)
        for column in frame
        if column.dtype == pl.String and column.has_nulls()
    )


def _note_unseen(coding: TextCoding, column: pl.Series) -> None:
    """Say if a column holds categories that training did not, beyond the usual rare ones."""
    unknown = coding.codes(column) == len(coding.categories)
    if unknown.mean() > 2 * coding.rare_share + 0.1 * bool(coding.rare_share):
        log.info(
            f"{column.name!r} has values that were rare or unseen in training, "
            f"such as {listing([column[int(np.argmax(unknown))]])}.",
            extra={"topic": ("unseen", column.name)},
        )


def _note_far(coding: NumberCoding, column: pl.Series) -> None:
    """Warn if most numbers seem to be in another unit, such as 5 for 5%."""
    if coding.kind != "number" or not coding.scale or not column.dtype.is_numeric():
        return
    values = as_floats(column)
    far = np.abs(values - coding.mean) > _FAR * coding.scale
    far &= ~np.isin(values, (0, 1))  # a rare flag is far from its mean
    if 2 * far.sum() > column.count():
        log.warning(
            f"{column.name!r} has values such as {values[far][0]:g}, far from the training mean "
            f"of {coding.mean:.3g}. Check its unit.",
            extra={"topic": ("far", column.name)},
        )
