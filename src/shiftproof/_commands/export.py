"""Write a model as one ONNX file."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .._atomic import atomic_write
from .._errors import InputError, import_extra
from .._model.estimator import as_model
from .._outputs import has_content, would_be_lost
from .._tables.locate import PathLike, check_outputs
from .._text import counted
from .inputs import paths_of
from .table_model import as_table_model


@dataclass(frozen=True, repr=False)
class Export:
    """What `export` wrote.

    Attributes
    ----------
    output : str
    inputs : dict
        Each column that the file takes, as a ``"number"``, a ``"text"`` or a ``"date"``.
    classes : list or None
        The classes, in the order of the probabilities.
    per_exposure : bool
        Whether the predictions are rates, which you multiply by each row's exposure.
    checked_rows, largest_difference : int, float
        On how many made-up rows the file was compared with the model, and how far it was off.
    """

    output: str
    inputs: dict[str, str]
    classes: list[Any] | None
    per_exposure: bool
    checked_rows: int
    largest_difference: float

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON types."""
        return asdict(self)

    def __repr__(self) -> str:
        rates = " Its predictions are per unit of exposure." if self.per_exposure else ""
        return (
            f"Wrote {self.output}, which takes {counted(len(self.inputs), 'column')}. On "
            f"{self.checked_rows:,} made-up rows it differs from the model by at most "
            f"{self.largest_difference:.1g}.{rates}"
        )


def export(model: Any, output: PathLike) -> Export:
    """Write a model as one ONNX file, as ``shiftproof export`` does. It needs the extra ``onnx``.

    The file goes from raw columns to a ``prediction`` and a classifier's ``probabilities``. It is
    written only if onnxruntime predicts as the model does.

    Parameters
    ----------
    model : estimator or path
        A model of `fit_table` or an automatic estimator, which may have been updated, or its file.
        One with a learner or an encoder of your own is refused.
    output : path
        A name that ends in ``.onnx``.

    Returns
    -------
    Export

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import polars as pl, shiftproof as sp
    >>> X = pl.DataFrame({"size": [1, 2, 8, 9] * 10, "town": ["Ayr", "Bath"] * 20})
    >>> model = sp.RobustAutoRegressor(learners="linear").fit(X, 2 * X["size"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sp.export(model, pathlib.Path(folder, "sales.onnx")).inputs
    {'size': 'number', 'town': 'text'}
    """
    for module in ("onnx", "onnxruntime"):
        import_extra(module, extra="onnx")
    from .._export.check import ROWS, largest_difference
    from .._export.convert import output_labels, to_onnx

    check_outputs([output], paths_of(model))
    _check_name(Path(output))
    fitted = as_model(as_table_model(model).estimator)
    proto, forms = to_onnx(fitted)
    content = proto.SerializeToString()
    difference = largest_difference(fitted, content, forms)
    with atomic_write(output) as stream:
        stream.write(content)
    classes = None if fitted.classes is None else output_labels(fitted.classes).tolist()
    return Export(str(output), dict(forms), classes, fitted.card.per_exposure, ROWS, difference)


def _check_name(path: Path) -> None:
    """Refuse to replace anything but an ONNX file, which starts with the number of its version."""
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path} cannot be written. End its name in .onnx.")
    if has_content(path):
        with path.open("rb") as stream:
            if stream.read(1) != b"\x08":
                raise would_be_lost(path, "an ONNX file")
