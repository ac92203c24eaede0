"""Text as its words, weighted by TF-IDF."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from .._typing import Floats, Matrix

WORD = r"\p{L}+|\d+"
# A column with fewer values than this is a plain category.
_FEWEST_VALUES = 30
# A word is kept only if so many different values have it, so it gives no row's text away.
FEWEST_USES = 5
_MOST_WORDS = 20_000


@dataclass(frozen=True, eq=False)
class WordCoding:
    """The ``words`` of a column, with their inverse document frequencies. Rows have length one."""

    column: str
    words: tuple[str, ...]
    weights: Floats

    def matrix(self, column: pl.Series) -> Matrix:
        """One line for each row, and a column for each word."""
        text = column.cast(pl.String).fill_null("")
        values = text.unique(maintain_order=True)
        pairs = _words_of(values).filter(pl.col("word").is_in(self.words))
        lines = pairs["value"].to_numpy()
        places = pairs["word"].cast(pl.Enum(self.words)).to_physical().to_numpy()
        weights = self.weights[places]
        lengths = np.sqrt(np.bincount(lines, weights**2, len(values)))
        shape = len(values), len(self.words)
        by_value = sparse.csr_matrix((weights / lengths[lines], (lines, places)), shape=shape)
        return by_value[text.cast(pl.Enum(values)).to_physical().to_numpy()]


def learn_words(column: pl.Series) -> WordCoding | None:
    """The coding of a text column whose values share words. An identifier has no spaces."""
    values = column.cast(pl.String).drop_nulls().unique()
    spaced = values.str.strip_chars().str.contains(" ", literal=True).sum()
    if len(values) < _FEWEST_VALUES or 3 * spaced < len(values):
        return None
    uses = _words_of(values)["word"].value_counts(name="uses")
    common = uses.filter(pl.col("uses").is_between(FEWEST_USES, len(values) - 1))
    common = common.sort("uses", "word", descending=[True, False]).head(_MOST_WORDS)
    if common.is_empty():
        return None
    weights = 1 + np.log(len(values) / common["uses"].to_numpy())
    return WordCoding(column.name, tuple(common["word"]), weights)


def _words_of(values: pl.Series) -> pl.DataFrame:
    """Each ``value``, by its position, with each different ``word`` in it."""
    words = values.str.to_lowercase().str.extract_all(WORD).list.unique()
    return pl.DataFrame({"word": words}).with_row_index("value").explode("word").drop_nulls()
