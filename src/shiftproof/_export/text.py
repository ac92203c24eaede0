"""Categories and free text in ONNX, which can do little with strings but split and look them up."""

import hashlib
from collections.abc import Sequence

import numpy as np

from .._features.codings import TextCoding
from .._features.words import WORD, WordCoding
from .._tables.cells import GAPS
from .builder import Builder


def add_codes(builder: Builder, codings: list[TextCoding], missing: Sequence[str]) -> str:
    """A line of `TextCoding.codes` for each column, whatever a label's spacing and letter case.

    A label is found by its fingerprint: the sum of its words' hashes, each times its position.
    """
    columns = [builder.input(each.column, "text") for each in codings]
    labels = builder.add("Concat", *columns, axis=0)
    match_case = codings[0].match_case
    if not match_case:
        labels = _lowered(builder, labels)
    hashes: dict[str, int] = {"": 0}
    codes: dict[int, int] = {}
    for line, coding in enumerate(codings):
        for label, code in _spellings(coding, missing).items():
            words = (label if match_case else _lower_ascii(label)).split(" ")
            found = [hashes.setdefault(word, _hash(word)) for word in words if word]
            fingerprint = sum(position * each for position, each in enumerate(found, 1))
            codes.setdefault(fingerprint + line, code)
    split, _ = builder.add_several("StringSplit", 2, labels)
    found_hashes = builder.find(split, hashes, _hash(" "))
    tails = builder.add("CumSum", found_hashes, 1, reverse=1)
    sums = builder.add("Reshape", builder.add("ReduceSum", tails, [1]), [len(codings), -1])
    fingerprints = builder.add("Add", sums, np.arange(len(codings))[:, None])
    known = builder.find(fingerprints, codes, -1)
    unknown = [[len(each.categories)] for each in codings]
    return builder.add("Where", builder.add("Less", known, 0), unknown, known)


def add_length(builder: Builder, column: str) -> str:
    """A line with the number of characters in each text, which is a gap for an empty one."""
    # The tokenizer fails if no row has a token, so each gets one more.
    text = builder.add("StringConcat", builder.input(column, "text"), _string("."))
    is_character = builder.find(_tokens(builder, text, separators=[""]), {"": 0}, 1)
    counts = builder.add("ReduceSum", is_character, [1], keepdims=0)
    lengths = builder.add("Sub", builder.cast(counts, np.float64), 1.0)
    return builder.lines([builder.add("Where", builder.add("Equal", counts, 1), np.nan, lengths)])


def add_words(builder: Builder, coding: WordCoding) -> str:
    """The positions of each row's different words in a column, padded with their count."""
    size = len(coding.words)
    positions = {word: position for position, word in enumerate(coding.words)}
    for position, word in enumerate(coding.words):
        for cased in (word.upper(), word.title()):
            if cased.lower() == word:
                positions.setdefault(_lower_ascii(cased), position)
    # No lowered text has this word, so it sorts last as unknown, and every row has a token.
    text = _lowered(builder, builder.input(coding.column, "text"))
    text = builder.add("StringConcat", text, _string(" X"))
    # The runtime's \d is ASCII only.
    tokens = _tokens(builder, text, tokenexp=WORD.replace(r"\d", r"\p{Nd}"))
    found = builder.find(tokens, positions, size)
    ordered, _ = builder.add_several(
        "TopK", 2, found, builder.add("Shape", found, start=1), largest=0
    )
    own = builder.add("Slice", ordered, [0], [-1], [1])
    following = builder.add("Slice", ordered, [1], [np.iinfo(np.int64).max], [1])
    different = builder.add("Where", builder.add("Equal", own, following), size, own)
    padded = builder.add("Pad", different, [0, 0, 0, 1], size)  # so that it is never empty
    return builder.add("Transpose", padded)


def _spellings(coding: TextCoding, missing: Sequence[str]) -> dict[str, int]:
    """The codes of the labels, of gaps, and of the spellings that lowering ASCII leaves apart."""
    cases = (
        case(label) for label in coding.categories for case in (str.lower, str.upper, str.title)
    )
    code, unknown = coding.coder(missing), len(coding.categories)
    codes = {label: code(label) for label in ("", *coding.categories, *cases, *GAPS, *missing)}
    return {label: found for label, found in codes.items() if found != unknown}


def _lowered(builder: Builder, texts: str) -> str:
    """The texts with A to Z in lower case. No other locale is on every machine."""
    return builder.add("StringNormalizer", texts, case_change_action="LOWER", locale="C")


def _lower_ascii(text: str) -> str:
    return text.encode().lower().decode()


def _tokens(builder: Builder, texts: str, **rule: object) -> str:
    return builder.add("Tokenizer", texts, name=None, mark=0, mincharnum=1, pad_value="", **rule)


def _string(text: str) -> np.ndarray:
    return np.array([text], dtype=object)


def _hash(word: str) -> int:
    """44 bits, so that the fingerprint of a label of a thousand words still fits in 64."""
    return int(hashlib.sha256(word.encode()).hexdigest()[:11], 16)
