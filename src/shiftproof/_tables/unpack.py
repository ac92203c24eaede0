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
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer

from .._errors import InputError
from .._spelling import option
from .._text import listing
from . import limits
from .locate import Source
from .options import ReadOptions, log

CHUNK = 2**18
_ZIP = b"PK\x03\x04"
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh.1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_NARROW_ENCODINGS = ["utf_8", "cp1252"]
_ENCODINGS = [*_NARROW_ENCODINGS, "utf_16", "utf_16_le", "utf_16_be", "utf_32"]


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
        kind = options.format or _binary_format(head)
        if kind in ("parquet", "excel"):
            yield File(source.name, path, kind)
            return
        encoding = codecs.lookup(options.encoding or _detect_encoding(path, head)).name
        if not options.encoding and encoding != "utf-8":
            log.info(f"{source.name}: read as {encoding} text ({option('encoding')}).")
        text = head.decode(encoding, "replace").lstrip("\ufeff")
        yield File(source.name, path, kind or _text_format(text, source.name), encoding)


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
    """The file itself, or its unpacked copy."""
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
    """A stream of the content of a packed file, or ``None`` for any other file."""
    head = _head(path)
    for signature, decompress in _DECOMPRESSORS.items():
        if re.match(signature, head):
            return decompress(path)
    if head.startswith(_ZIP):
        with zipfile.ZipFile(path) as archive:  # an open member outlives its archive
            member = _only_member(archive, name)
            return None if member is None else archive.open(member)
    return None


def _only_member(archive: zipfile.ZipFile, name: str) -> str | None:
    """The table in a zip archive, or ``None`` if the archive is itself a workbook."""
    members = [m for m in archive.namelist() if not m.endswith("/") and "__MACOSX" not in m]
    if {"[Content_Types].xml", "content.xml"} & set(members):
        unpacked = sum(member.file_size for member in archive.infolist())
        packed = sum(member.compress_size for member in archive.infolist())
        limits.check_unpacked(unpacked, packed, limits.UNPACKED_WORKBOOK, name)
        return None
    if "model.json" in members:
        raise InputError(f"{name} is a model, where a table is expected. Check the arguments.")
    if len(members) != 1:
        raise InputError(f"{name} holds {listing(members)}. Unpack it and name the table.")
    return members[0]


def _binary_format(head: bytes) -> str | None:
    if head.startswith((_ZIP, b"\xd0\xcf\x11\xe0")):
        return "excel"
    return "parquet" if head.startswith(b"PAR1") and b"\0" in head else None


def _text_format(text: str, name: str) -> str:
    controls = len(re.findall("[\x01-\x08\x0e-\x19]", text[:4096]))
    if controls > len(text[:4096]) / 50 or not text.strip("\0 \r\n"):
        raise InputError(f"{name} is not a table. Save it as CSV, Parquet, Excel or JSON Lines.")
    lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] not in "%#`/"]
    first = lines[0] if lines else ""
    if first.lower().startswith("@relation"):
        return "arff"
    if re.match(r'\{\s*("|$)|\[\s*(\{|$)', first):
        return "jsonl"
    if re.match(r"(?i)<(\?xml|!doctype|html|table)", first):
        raise InputError(f"{name} is HTML or XML, not a table. Save it as CSV or Excel.")
    sparse = re.compile(r"[-+.\deE]*(\s+qid:\d+)?((^|\s+)\d+:[-+.\deE]+)*\s*(#.*)?")
    whole = lines[:-1][:20] or lines  # the last line of the sample may be cut
    if any(":" in line for line in whole) and all(map(sparse.fullmatch, whole)):
        return "libsvm"
    return "csv"


def _detect_encoding(path: Path, head: bytes) -> str:
    # Only UTF-16 and UTF-32 put zero bytes into text.
    wide = b"\0" in head.rstrip(b"\0")
    matches = charset_normalizer.from_bytes(
        head if wide else _first_non_ascii(path),
        cp_isolation=_ENCODINGS if wide else _NARROW_ENCODINGS,
        threshold=math.inf,  # a table is no prose, so nothing is refused as too odd
    )
    # The library ranks "Â£" above "£", although other text is hardly ever valid UTF-8.
    ranked = sorted(matches, key=lambda m: not (m.encoding == "utf_8" and m.multi_byte_usage))
    return ranked[0].encoding if ranked else "utf_8"


def _first_non_ascii(path: Path) -> bytes:
    """The first run of bytes that can tell UTF-8 from cp1252. It may be in the last row."""
    with path.open("rb") as stream:
        while chunk := stream.read(CHUNK):
            if not chunk.isascii():
                run: bytes = re.findall(rb"[\x80-\xff]+", chunk + stream.read(CHUNK))[0]
                return run
    return b""
