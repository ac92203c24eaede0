"""The model file: a zip archive of JSON, arrays and LightGBM's text, with checksums."""

import hashlib
import io
import json
import zipfile
from importlib import metadata
from pathlib import Path
from typing import IO, Any

from .._atomic import atomic_write
from .._errors import InputError
from .._outputs import check_replaceable
from .._tables import limits
from .._tables.locate import PathLike
from .codec import Reader, Writer
from .foreign import UntrustedTypeError, library_versions
from .schema import FORMAT, MANIFEST, VERSION
from .upgrade import upgrade

_CHECKSUMS = "SHA256SUMS"
_PICKLES = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".pkl.gz", ".joblib.gz")  # perhaps compressed


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to one file, without pickle.

    An earlier model at ``path`` stays whole until the new one is complete. A file of another kind
    is never replaced.

    Parameters
    ----------
    model : estimator
        Any of shiftproof's or scikit-learn's estimators, or a pipeline of them. No training rows
        are written, unless the model is made of them, as kernel and nearest-neighbour models are.
    path : path

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import shiftproof as sp
    >>> model = sp.RobustClassifier().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sp.save(model, pathlib.Path(folder, "answers.model"))
    ...     sp.load(pathlib.Path(folder, "answers.model")).predict([[3]]).tolist()
    ['yes']
    """
    check_replaceable(path, "model")
    content = as_bytes(model)
    with atomic_write(path) as stream:
        stream.write(content)


def as_bytes(model: Any) -> bytes:
    """The content of a model's file."""
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
    except (NotFittedError, TypeError) as error:
        raise InputError(
            f"model={model!r:.60} is not a fitted estimator. Fit it, then call save(model, path)."
        ) from error
    writer = Writer()
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": metadata.version("shiftproof"),
        "model": writer.encode(model),
    }
    if any(name.endswith(".skops") for name in writer.members):
        manifest["libraries"] = library_versions()
    members = {MANIFEST: json.dumps(manifest, indent=1, allow_nan=False).encode()}
    members |= writer.members
    members[_CHECKSUMS] = _checksums(members)
    limits.UNPACKED_MODEL.check(sum(map(len, members.values())), "The model")
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            # A bare ZipInfo has a fixed date, so that equal models give equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def load(path: PathLike) -> Any:
    """Read a model written by `save` or by ``shiftproof fit``.

    One from the command line is a scikit-learn estimator that predicts from a raw frame.
    A damaged, foreign or newer file raises `InputError`. See `save` for an example.
    """
    with Path(path).open("rb") as stream:
        try:
            return _read(stream, str(path))
        except UntrustedTypeError as error:
            raise InputError(
                f"{path} names {error}, which is not among the trusted types, so it was not "
                "loaded. Train the model again from the parts of shiftproof and scikit-learn."
            ) from None
        except _Refusal as refusal:
            raise InputError(str(refusal)) from None
        except Exception as error:  # zipfile, zlib, json and NumPy each fail in their own ways
            raise InputError(
                f"{path} is damaged ({error}). Restore it from a copy, or train the model again."
            ) from error


class _Refusal(Exception):
    """The file is whole, but not one to load."""


def _read(stream: IO[bytes], name: str) -> Any:
    foreign = _Refusal(
        f"{name} is not a shiftproof model. Pass a file written by shiftproof fit or save."
    )
    start = stream.read(4)
    if start.startswith(_PICKLES) or (start[:2] != b"PK" and name.endswith(_PICKLE_SUFFIXES)):
        raise _Refusal(
            f"{name} is a pickle and not a shiftproof model. Opening a pickle can run any code, so "
            "it is never done here. If you trust the file, convert it in Python:\n"
            "    import joblib, shiftproof\n"
            f"    shiftproof.save(joblib.load({name!r}), {name + '.model'!r})"
        )
    if start != b"PK\x03\x04":
        raise foreign
    with zipfile.ZipFile(stream) as archive:
        entries = archive.infolist()
        if MANIFEST not in archive.namelist():
            raise foreign
        unpacked = sum(e.file_size for e in entries)
        packed = stream.seek(0, 2)
        try:
            limits.check_unpacked(unpacked, packed, limits.UNPACKED_MODEL, name)
        except InputError as error:
            raise _Refusal(error) from None
        members = {entry.filename: archive.open(entry).read(entry.file_size) for entry in entries}
    manifest = json.loads(members[MANIFEST])
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise foreign
    if manifest["version"] > VERSION:
        raise _Refusal(
            f"{name} has format {manifest['version']}, which is newer than the format {VERSION} "
            f"that this version reads. Upgrade to shiftproof {manifest.get('written_by')} or later."
        )
    if members.pop(_CHECKSUMS, None) != _checksums(members):
        raise ValueError("its content does not match its checksums")
    model = upgrade(manifest["model"], members) if manifest["version"] == 1 else manifest["model"]
    try:
        return Reader(members).decode(model)
    except Exception as error:  # another version's types and attributes fail in any way
        written = manifest.get("libraries", {})
        if others := [
            f"{library}=={written[library]}"
            for library, version in library_versions().items()
            if written.get(library, version) != version
        ]:
            raise _Refusal(
                f"{name} holds objects of other libraries, which the installed versions cannot "
                f"open ({error}). Install {' '.join(others)}, or train the model again."
            ) from None
        raise


def _checksums(members: dict[str, bytes]) -> bytes:
    lines = (f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in sorted(members))
    return "".join(lines).encode()
