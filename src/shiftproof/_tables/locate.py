"""Stage 1: from the paths, folders and patterns that the user typed, to files."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePath
from typing import TypeAlias
from urllib.parse import unquote

from .._errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Sequence[PathLike]
Keys: TypeAlias = dict[str, str | None]

_PACKED = {".gz", ".bz2", ".xz", ".zip"}
# Such folders also keep files of deleted and replaced rows.
_VERSIONED = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
PARQUET = {".parquet", ".pq", ".parq"}
_FEATHER = {".feather", ".arrow", ".ipc"}
_TABLES = {".csv", ".tsv", ".xlsx", ".xls", ".jsonl", ".ndjson", ".arff", *PARQUET, *_FEATHER}


@dataclass(frozen=True)
class Source:
    """One table: a file, standard input (no paths), or the parts of a Parquet data set.

    ``keys`` has, for each path, the values that its folders named ``key=value`` give.
    """

    name: str
    paths: tuple[Path, ...]
    keys: tuple[Keys, ...] = ({},)
    in_parts: bool = False

    @property
    def stem(self) -> str:
        """The name without folder and extensions."""
        path = Path(self.name)
        return Path(path.stem).stem if path.suffix.lower() in _PACKED else path.stem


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
        else:
            files = _expand(path)
            keys = {file: _folder_keys(file, path) for file in files}
            if all(_suffix(file) in PARQUET for file in files):
                sources.append(Source(name, tuple(files), tuple(keys.values()), in_parts=True))
            else:
                sources += [Source(str(file), (file,), (keys[file],)) for file in files]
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


def _suffix(path: PurePath) -> str:
    return (Path(path.stem) if path.suffix.lower() in _PACKED else path).suffix.lower()


def is_clutter(path: PurePath) -> bool:
    """Whether a system left the file beside the data, as it does ``_SUCCESS`` or ``.DS_Store``."""
    hidden = any(part.startswith((".", "~$", "__MACOSX")) and part != ".." for part in path.parts)
    marker = path.name.startswith("_") and _suffix(path) not in _TABLES
    return hidden or marker or path.name.lower() in ("thumbs.db", "desktop.ini")


def _expand(path: Path) -> list[Path]:
    if path.is_dir():
        for pattern, name in _VERSIONED.items():
            if any(path.glob(pattern)):
                raise InputError(f"{path} is in the {name} format. Export it as plain Parquet.")
        found = [
            file
            for file in path.rglob("*")
            if _suffix(file) in _TABLES
            and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
        ]
        problem = f"The folder {path} holds no tables. Name the files themselves."
    else:
        matched = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        found = [file for file in matched if not is_clutter(PurePath(file.name))]
        problem = f"{path} does not exist. Check the path."
    if files := sorted(file for file in found if file.is_file()):
        return files
    raise InputError(problem)


def _folder_keys(file: Path, named: Path) -> Keys:
    """The partition keys of a file in the folder or pattern ``named``.

    A folder above the table is no key, even if its name has an equals sign.
    """
    fixed = list(takewhile(lambda part: not re.search(r"[*?[]", part), named.parts))
    while fixed and "=" in fixed[-1]:
        fixed.pop()
    pairs = (part.split("=", 1) for part in file.parts[len(fixed) : -1] if "=" in part)
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }
