"""Telling a file's format from its first bytes."""

import re

from .._errors import InputError

ZIP = b"PK\x03\x04"
_SAVE = "Save the table as CSV, Parquet, Excel or JSON Lines."
_UNREAD_ARCHIVES = {
    rb"\x28\xb5\x2f\xfd": "Zstandard",
    rb"7z\xbc\xaf": "7-Zip",
    rb"Rar!\x1a": "RAR",
    rb"\x04\x22\x4d\x18": "LZ4",
    rb"\x1f\x9d": "compress (.Z)",
}
_UNREAD_FORMATS = {
    rb"ARROW1\0|FEA1\0|\xff\xff\xff\xff..\0\0": "an Arrow or Feather file",
    rb"ORC[\0-\x08\x0a-\x1f].*\0": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"PARE.*\0": "an encrypted Parquet file",
    rb"\x89HDF": "an HDF5 file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x93NUMPY": "a NumPy array",
    rb"RD[XA][23]\n|X\n\0\0\0": "an R data file (RDS or RData)",
    rb"\$FL[23]@": "an SPSS file",
    rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0": "a Stata file",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": "a SAS file",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"%%MatrixMarket": "a Matrix Market file",
    rb"%PDF-": "a PDF document",
    rb"\\begin\{tab": "a LaTeX table",
}
_NUMBER = r"(?:[-+.\deE]+|[-+]?(?i:nan|inf(?:inity)?))"
# Several labels are matched too, so that they are refused rather than read as CSV.
_LIBSVM_ROW = re.compile(rf"[-+.,\deE]*(\s+qid:\d+)?((^|\s+)\d+:{_NUMBER})*\s*(#.*)?")


def binary_format(head: bytes, name: str) -> str | None:
    """The format, or ``None`` for text. One that is known but not read is refused by name."""
    if head.startswith((ZIP, b"\xd0\xcf\x11\xe0")):
        return "excel"
    if head.startswith(b"PAR1") and b"\0" in head:
        return "parquet"
    for signature, packer in _UNREAD_ARCHIVES.items():
        if re.match(signature, head):
            raise InputError(f"{name} is packed with {packer}, which is not read. Unpack it.")
    for signature, description in _UNREAD_FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            raise InputError(f"{name} is {description}, which is not read. {_SAVE}")
    return None


def text_format(text: str, name: str) -> str:
    """The format of a file that starts with ``text``."""
    controls = len(re.findall("[\x01-\x08\x0e-\x19]", text[:4096]))
    if controls > len(text[:4096]) / 50 or not text.strip("\0 \r\n"):
        raise InputError(f"{name} is not a table. {_SAVE}")
    lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] not in "%#`/"]
    first = lines[0] if lines else ""
    if first.lower().startswith("@relation"):
        return "arff"
    if re.match(r'\{\s*("|$)|\[\s*([{[]|$)', first):
        return "jsonl"
    if re.match(r"(?i)<(\?xml|!doctype|html|table)", first):
        raise InputError(f"{name} is HTML or XML, not a table. {_SAVE}")
    if any(re.fullmatch(r"[|+]?([ :]*-{2,}[ :]*[|+])+[-: ]*", line) for line in lines[:2]):
        raise InputError(f"{name} is a table drawn in Markdown or by a database shell. {_SAVE}")
    rows = lines[:-1][:20] or lines  # the last line of the sample may be cut
    if any(":" in line for line in rows) and all(map(_LIBSVM_ROW.fullmatch, rows)):
        return "libsvm"
    return "csv"
