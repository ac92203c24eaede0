"""Sizes past which a file is refused, quickly and by name, before it exhausts the machine."""

from dataclasses import dataclass

from .._errors import InputError


@dataclass(frozen=True)
class Limit:
    """The most there may be of something, and what to do about more."""

    most: int
    unit: str
    remedy: str

    def check(self, count: int, subject: str) -> None:
        """Refuse ``subject`` if it has more than the limit allows."""
        if count > self.most:
            raise InputError(
                f"{subject} has more than the limit of {self.most:,} {self.unit}. {self.remedy}"
            )


COLUMNS = Limit(20_000, "columns", "Check the separator, or save wide data as LIBSVM.")
SPARSE_FEATURES = Limit(10_000_000, "sparse features", "Renumber or hash the features.")
CLASSES = Limit(1_000, "classes", "Check the target, merge rare classes or use regression.")
CATEGORIES = Limit(
    1_000_000, "categories that are not rare", "Leave the column out, or coarsen it."
)
LINE_CHARACTERS = Limit(2**26, "characters in a row", "Check that it is a table.")
UNPACKED_TABLE = Limit(2**33, "bytes when unpacked", "Unpack it yourself, or save it as Parquet.")
UNPACKED_WORKBOOK = Limit(2**31, "bytes when unpacked", "Save the sheet as CSV.")
EMPTY_CELLS = Limit(
    2**25, "empty cells between those of a sheet", "Delete stray cells, or save it as CSV."
)
UNPACKED_MODEL = Limit(2**31, "bytes when unpacked", "Train a smaller model.")
EXPANSION = Limit(250, "unpacked bytes per packed byte", "If you trust it, unpack it yourself.")
SMALL_ARCHIVE = 2**28


def check_unpacked(unpacked: int, packed: int, limit: Limit, subject: str) -> None:
    """Refuse an archive that is too large, or large and more compressible than real data."""
    limit.check(unpacked, subject)
    if unpacked > SMALL_ARCHIVE:
        EXPANSION.check(unpacked // max(packed, 1), subject)
