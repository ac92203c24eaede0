"""``shiftproof export``."""

import click

from .options import json_option
from .start import quick_imports
from .terminal import note, show


@click.command(short_help="Write a model as one ONNX file, for a light scorer.")
@click.argument("model")
@click.option("-o", "--output", metavar="FILE.onnx", required=True, help="Where to write.")
@json_option
def export(model: str, output: str, as_json: bool) -> None:
    """Write MODEL as one ONNX file, which onnxruntime scores without shiftproof.

    The file has an input for each column: doubles with NaN for a gap, strings with "" for a gap,
    and dates as int64 seconds since 1970. Its outputs are "prediction" and, for classes,
    "probabilities". It is compared with the model before it is written.
    """
    with quick_imports():
        from .._commands.export import export

    result = export(model, output)
    note(str(result))
    if as_json:
        show(result, as_json=True, details=False, report=None)
