"""Stage 2: from a file, pipe or archive to a plain file whose format and encoding are known."""

import bz2
import codecs
import gzip
import lzma
import math
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, TextIO

import charset_normalizer
import numpy as np

from .._errors import InputError
from .._spelling import option
from .._text import listing
from . import limits
from .formats import ZIP, binary_format, text_format
from .locate import Source, is_clutter
from .options import ReadOptions, log

CHUNK = 2**18
_MOST_LAYERS = 3
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh.1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)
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
        path = _unpack(path, Path(folder), source.name)
        head = _head(path)
        if not head.strip():
            raise InputError(f"{source.name} is empty. Export it again.")
        kind = options.format or binary_format(head, source.name)
        if kind in ("parquet", "excel"):
            yield File(source.name, path, kind)
            return
        encoding = codecs.lookup(options.encoding or _detect_encoding(path, head)).name
        if not options.encoding and encoding != "utf-8":
            log.info(f"{source.name}: read as {encoding} text ({option('encoding')}).")
        text = head.decode(encoding, "replace").lstrip("\ufeff")
        yield File(source.name, path, kind or text_format(text, source.name), encoding)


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


def _unpack(path: Path, folder: Path, name: str) -> Path:
    """The file itself, or a copy without its layers of packing, of which ``.tar.gz`` has two."""
    size = path.stat().st_size
    try:
        for layer in range(_MOST_LAYERS + 1):
            with ExitStack() as stack:
                if (packed := _open_packed(path, name, stack)) is None:
                    return path
                path = folder / f"unpacked-{layer}"
                plain = stack.enter_context(path.open("wb"))
                while chunk := packed.read(CHUNK):
                    plain.write(chunk)
                    limits.check_unpacked(plain.tell(), size, limits.UNPACKED_TABLE, name)
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # a fault of the disk, not of the file
            raise
        raise InputError(f"{name} cannot be unpacked ({error}). Copy or save it again.") from error
    raise InputError(f"{name} is packed more than {_MOST_LAYERS} times over. Unpack it yourself.")


def _open_packed(path: Path, name: str, stack: ExitStack) -> Any:
    """A stream of the content of a packed file, or ``None`` for any other file."""
    head = _head(path)
    for signature, decompress in _DECOMPRESSORS.items():
        if re.match(signature, head):
            return stack.enter_context(decompress(path))
    if head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]:
        tar = stack.enter_context(tarfile.open(path, "r:"))  # noqa: SIM115
        return tar.extractfile(_only_table([m.name for m in tar if m.isfile()], name))
    if not head.startswith(ZIP):
        return None
    archive = stack.enter_context(zipfile.ZipFile(path))
    members = [member for member in archive.infolist() if not member.is_dir()]
    names = [member.filename for member in members]
    if not {"[Content_Types].xml", "content.xml"} & set(names):
        return stack.enter_context(archive.open(_only_table(names, name)))
    unpacked = sum(member.file_size for member in members)
    packed = sum(member.compress_size for member in members)
    limits.check_unpacked(unpacked, packed, limits.UNPACKED_WORKBOOK, name)
    return None


def _only_table(members: list[str], name: str) -> str:
    if "model.json" in members:
        raise InputError(f"{name} is a model, where a table is expected. Check the arguments.")
    tables = [member for member in members if not is_clutter(PurePath(member))]
    if len(tables) != 1:
        held = listing(tables) or "no table"
        raise InputError(f"{name} holds {held}. Unpack it and name the table.")
    return tables[0]


def _detect_encoding(path: Path, head: bytes) -> str:
    # Only UTF-16 and UTF-32 put zero bytes into text.
    wide = b"\0" in head.rstrip(b"\0")
    telling = head if wide else _first_non_ascii(path)
    if not telling:
        return "utf_8"
    matches = charset_normalizer.from_bytes(
        telling,
        cp_isolation=_ENCODINGS if wide else _NARROW_ENCODINGS,
        threshold=math.inf,  # a table is no prose, so nothing is refused as too odd
    )
    # The library ranks "Â£" above "£", although other text is hardly ever valid UTF-8.
    ranked = sorted(matches, key=lambda m: not (m.encoding == "utf_8" and m.multi_byte_usage))
    return ranked[0].encoding if ranked else "utf_8"


def _first_non_ascii(path: Path) -> bytes:
    """The first run of bytes that can tell UTF-8 from cp1252. It may be in the last row."""
    buffer = np.empty(CHUNK, np.uint8)
    with path.open("rb") as stream:
        while size := stream.readinto(buffer.data):
            if buffer[:size].max() >= 0x80:
                chunk = buffer[:size].tobytes() + stream.read(CHUNK)
                run: bytes = re.findall(rb"[\x80-\xff]+", chunk)[0]
                return run
    return b""
