"""From what the user typed to plain local files: globs, folders, pipes and archives."""

import bz2
import codecs
import glob
import gzip
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from .._errors import InputError
from .._text import listing
from . import limits
from .options import ReadOptions, log

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Sequence[PathLike]

CHUNK = 2**18
_PACKED = {".gz", ".bz2", ".xz", ".zip"}
PARQUET = {".parquet", ".pq", ".parq"}
_TABLES = {".csv", ".tsv", ".xlsx", ".xls", ".jsonl", ".ndjson", ".arff", *PARQUET}
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass(frozen=True)
class Source:
    """One table: a file, standard input (no paths), or the parts of a Parquet data set."""

    name: str
    paths: tuple[Path, ...]
    in_parts: bool = False

    @property
    def stem(self) -> str:
        """The name without folder and extensions."""
        path = Path(self.name)
        return Path(path.stem).stem if path.suffix.lower() in _PACKED else path.stem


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
                f"{self.name} is not {self.encoding} text. Name its encoding with --encoding."
            ) from error


def find_sources(paths: Paths) -> list[Source]:
    """Expand folders and patterns. Parquet files found that way are the parts of one table."""
    sources = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        name = os.fspath(given)
        path = Path(name).expanduser()
        if name == "-":
            sources.append(Source("standard input", ()))
        elif path.exists() and not path.is_dir():
            sources.append(Source(name, (path,)))
        elif all(_suffix(file) in PARQUET for file in _expand(path)):
            sources.append(Source(name, tuple(_expand(path)), in_parts=True))
        else:
            sources += [Source(str(file), (file,)) for file in _expand(path)]
    if not sources:
        raise InputError("No file was given. Pass a path, a folder, a pattern or '-'.")
    return sources


def check_outputs(outputs: Sequence[PathLike | None], inputs: Sequence[PathLike | None]) -> None:
    """Before any work: refuse outputs that cannot be written, or would replace a file in use."""
    read = [
        path
        for name in inputs
        if name is not None
        for source in find_sources(name)
        for path in source.paths or [Path("/dev/stdin")]
        if path.is_file()
    ]
    written = [Path(name) for name in outputs if name not in (None, "-")]
    for path in written:
        if path.is_dir():
            raise InputError(f"The output {path} is a folder. Give the name of a file.")
        if not path.resolve().parent.is_dir():
            raise InputError(f"The folder {path.parent} does not exist. Create it first.")
        if path.exists() and any(map(path.samefile, read)):
            raise InputError(f"{path} is an input, and would be overwritten. Choose another name.")
        if sum(path.resolve() == other.resolve() for other in written) > 1:
            raise InputError(f"{path} is named for two outputs. Give each its own file.")


@contextmanager
def opened(source: Source, options: ReadOptions) -> Iterator[File]:
    """Unpack a source if need be, and tell its format and encoding from its content."""
    with tempfile.TemporaryDirectory(prefix="shiftproof-") as folder:
        path = source.paths[0] if source.paths else None
        if path is None or not path.is_file():
            with ExitStack() as stack:
                pipe = stack.enter_context(path.open("rb")) if path else sys.stdin.buffer
                path = Path(folder, "piped")
                shutil.copyfileobj(pipe, stack.enter_context(path.open("wb")))
        path = _unpack(path, Path(folder, "unpacked"), source.name)
        with path.open("rb") as stream:
            head = stream.read(CHUNK)
        if not head.strip():
            raise InputError(f"{source.name} is empty. Export it again.")
        kind = options.format or _binary_format(head)
        if kind in ("parquet", "excel"):
            yield File(source.name, path, kind)
            return
        given = options.encoding and codecs.lookup(options.encoding).name
        encoding = given or _guess_encoding(path, head, source.name)
        if not given and encoding != "utf-8":
            log.info(f"{source.name}: read as {encoding} text (--encoding).")
        text = head.decode(encoding, "replace").lstrip("\ufeff")
        yield File(source.name, path, kind or _text_format(text, source.name), encoding)


def _suffix(path: Path) -> str:
    return (Path(path.stem) if path.suffix.lower() in _PACKED else path).suffix.lower()


def _expand(path: Path) -> list[Path]:
    if path.is_dir():
        found = [
            file
            for file in path.rglob("*")
            if _suffix(file) in _TABLES
            and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
        ]
        problem = f"The folder {path} holds no tables. Name the files themselves."
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        problem = f"{path} does not exist. Check the path."
    if files := sorted(file for file in found if file.is_file()):
        return files
    raise InputError(problem)


def _unpack(path: Path, copy: Path, name: str) -> Path:
    with path.open("rb") as stream:
        magic = stream.read(10)
    try:
        with ExitStack() as stack:
            packed: Any
            if magic.startswith(b"\x1f\x8b"):
                packed = gzip.open(path)  # noqa: SIM115
            elif magic.startswith(b"BZh") and magic.endswith(b"1AY&SY"):
                packed = bz2.open(path)  # noqa: SIM115
            elif magic.startswith(b"\xfd7zXZ"):
                packed = lzma.open(path)  # noqa: SIM115
            elif magic.startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(path))
                if (member := _only_member(archive, name)) is None:
                    return path
                packed = archive.open(member)
            else:
                return path
            stack.enter_context(packed)
            plain, size = stack.enter_context(copy.open("wb")), path.stat().st_size
            while chunk := packed.read(CHUNK):
                plain.write(chunk)
                limits.check_unpacked(plain.tell(), size, limits.UNPACKED_TABLE, name)
    except (
        OSError,
        EOFError,
        RuntimeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"{name} cannot be unpacked ({error}). Copy or save it again.") from error
    return copy


def _only_member(archive: zipfile.ZipFile, name: str) -> str | None:
    """The table in a zip archive, or ``None`` if the archive is itself a workbook."""
    members = [m for m in archive.namelist() if not m.endswith("/") and "__MACOSX" not in m]
    if {"[Content_Types].xml", "content.xml"} & set(members):
        sizes = archive.infolist()
        unpacked, packed = sum(m.file_size for m in sizes), sum(m.compress_size for m in sizes)
        limits.check_unpacked(unpacked, packed, limits.UNPACKED_WORKBOOK, name)
        return None
    if "model.json" in members:
        raise InputError(f"{name} is a model, where a table is expected. Check the arguments.")
    if len(members) != 1:
        raise InputError(f"{name} holds {listing(members)}. Unpack it and name the table.")
    return members[0]


def _binary_format(head: bytes) -> str | None:
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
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


def _guess_encoding(path: Path, head: bytes, name: str) -> str:
    for mark, encoding in _BOMS:
        if head.startswith(mark):
            return encoding
    for start, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if head[start::2].count(0) > len(head) / 4 > head[1 - start :: 2].count(0):
            return encoding
    decoder, accents = codecs.getincrementaldecoder("utf-8")(), 0
    try:
        with path.open("rb") as stream:
            while chunk := stream.read(CHUNK):
                if not chunk.isascii() or decoder.getstate()[0]:
                    accents += len(chunk) - len(decoder.decode(chunk))
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        if accents or not error.object[: error.start].isascii():
            raise InputError(
                f"{name} starts as UTF-8, but has other bytes further on. "
                "Save it again, or name its encoding with --encoding."
            ) from error
        return "cp1252"
    return "utf-8"
