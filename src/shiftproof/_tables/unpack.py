"""Stage 2: from a file, pipe or archive to a plain file whose format and encoding are known."""

import bz2
import codecs
import gzip
import lzma
import math
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, TextIO

import charset_normalizer

from .._errors import InputError
from .._spelling import option
from .._text import listing
from . import limits
from .formats import ZIP, binary_format, text_format
from .locate import Source, is_clutter
from .options import ReadOptions, log

CHUNK = 2**18
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh.1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
# In order of preference. The first two count only with their byte-order mark.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


@dataclass(frozen=True)
class File:
    """A source's content, unpacked, where it can be read twice."""

    name: str
    path: Path
    format: str
    encoding: str = "utf-8"

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """The content as text, without byte-order mark and with every line ending as ``\\n``."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with self.path.open(encoding=encoding) as stream:
                yield stream
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not {self.encoding} text. Name its encoding with "
                f"{option('encoding')}."
            ) from error


@contextmanager
def opened(source: Source, options: ReadOptions) -> Iterator[File]:
    """Unpack a source if need be, and tell its format and encoding from its content."""
    with tempfile.TemporaryDirectory(prefix="shiftproof-") as folder:
        path = _regular_file(source, Path(folder, "piped"))
        path = _unpack(path, Path(folder, "unpacked"), source.name)
        head = _head(path)
        if not head.strip():
            raise InputError(f"{source.name} is empty. Export it again.")
        kind = options.format or binary_format(head)
        if kind in ("parquet", "feather", "excel"):
            yield File(source.name, path, kind)
            return
        encoding = codecs.lookup(options.encoding or _detect_encoding(path, head)).name
        kind = kind or text_format(head.decode(encoding, "replace").lstrip("\ufeff"), source.name)
        if not options.encoding and encoding != "utf-8":
            log.info(f"{source.name}: read as {encoding} text ({option('encoding')}).")
        yield File(source.name, path, kind, encoding)


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(CHUNK)


def _regular_file(source: Source, copy: Path) -> Path:
    """The source's file, or a copy of a pipe, which can be read only once."""
    if source.paths and source.paths[0].is_file():
        return source.paths[0]
    pipe = source.paths[0].open("rb") if source.paths else nullcontext(sys.stdin.buffer)
    with pipe as piped, copy.open("wb") as stream:
        shutil.copyfileobj(piped, stream)
    return copy


def _unpack(path: Path, copy: Path, name: str) -> Path:
    """The file itself, or its unpacked ``copy`` if it is compressed."""
    size = path.stat().st_size
    try:
        if (packed := _open_packed(path, name)) is None:
            return path
        with packed, copy.open("wb") as plain:
            while chunk := packed.read(CHUNK):
                plain.write(chunk)
                limits.check_unpacked(plain.tell(), size, limits.UNPACKED_TABLE, name)
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # a fault of the disk, not of the file
            raise
        raise InputError(f"{name} cannot be unpacked ({error}). Copy or save it again.") from error
    return copy


def _open_packed(path: Path, name: str) -> Any:
    """A stream of the content of a compressed file, or ``None`` for any other file."""
    head = _head(path)
    for signature, decompress in _DECOMPRESSORS.items():
        if re.match(signature, head):
            return decompress(path)
    if not head.startswith(ZIP):
        return None
    with zipfile.ZipFile(path) as archive:  # an open member keeps the file open
        members = [member.filename for member in archive.infolist() if not member.is_dir()]
        is_workbook = "[Content_Types].xml" in members or "content.xml" in members
        return None if is_workbook else archive.open(_only_table(members, name))


def _only_table(members: list[str], name: str) -> str:
    if "model.json" in members:
        raise InputError(f"{name} is a model, where a table is expected. Check the arguments.")
    tables = [member for member in members if not is_clutter(PurePath(member))]
    if len(tables) != 1:
        held = listing(tables) or "no table"
        raise InputError(f"{name} holds {held}. Unpack it and name the table.")
    return tables[0]


def _detect_encoding(path: Path, head: bytes) -> str:
    sample = head if head.startswith(_WIDE_MARKS) else _first_non_ascii(path)
    # A table is no prose, so no reading is refused as too odd.
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
    # The best by the library's rank may be "Â£" for "£". Other text is hardly ever valid UTF-8.
    return min((match.encoding for match in matches), key=_ENCODINGS.index, default="utf_8")


def _first_non_ascii(path: Path) -> bytes:
    """The first run of bytes that can tell UTF-8 from cp1252. It may be in the last row."""
    with path.open("rb") as stream:
        while chunk := stream.read(CHUNK):
            if not chunk.isascii():
                return bytes(re.findall(rb"[\x80-\xff]+", chunk + stream.read(CHUNK))[0])
    return b""
