"""Tables of numbers in text files, as people save them: noise curves and strain."""

import gzip
import re
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gravibert.errors import InputError, require

MAX_ROWS = 2**27
_LONGEST_LINE, _LONGEST_HEADER = 10_000, 10_000  # in characters, and in lines

_SEPARATORS = dict.fromkeys(map(ord, ";|\"'\t\xa0"), " ")
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+|nan|inf)(?:e[-+]?\d+)?"
_ROW = re.compile(rf"(?:{_NUMBER}(?:\s+|$))+|(?:[^\s:=]+\s+){{1,2}}-?\d\.\d+e-\d\d(?:\s+\S+)?", re.IGNORECASE)
"""Nothing but numbers; or a few cells around a measurement, so that a spoiled first row is no header."""


def read_table(path: Path) -> tuple[str, np.ndarray]:
    """The text above the table, and its rows. `#` and `%` start comments, and a `.gz` is unpacked."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            return _parse(iter(lambda: file.readline(_LONGEST_LINE), ""), path)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def _parse(lines: Iterator[str], path: Path) -> tuple[str, np.ndarray]:
    header, first = _header(lines, path)
    marks, latest = _marks(first), (0, "")

    def rows() -> Iterator[str]:
        nonlocal latest
        for number, line in enumerate(chain([first], islice(lines, MAX_ROWS)), start=len(header) + 1):
            latest = number, line
            yield line.translate(marks)

    try:
        table = np.loadtxt(rows(), ndmin=2)
    except ValueError:
        number, line = latest
        fault = (
            "holds more than numbers"
            if line is first
            else f"is not a row of numbers like '{first.strip()[:60]}'"
        )
        raise InputError(f"{path}, line {number}: '{line.strip()[:60]}' {fault}") from None
    require(len(table) <= MAX_ROWS, f"{path} has over {MAX_ROWS:,} rows")
    return " ".join("".join(header).split()), table


def _header(lines: Iterator[str], path: Path) -> tuple[list[str], str]:
    """The lines above the first row, and that row."""
    header: list[str] = []
    for line in islice(lines, _LONGEST_HEADER):
        if _ROW.fullmatch(line.translate(_marks(line)).partition("#")[0].strip()):
            return header, line
        header.append(line)
    raise InputError(f"{path} has no rows of numbers; it must be UTF-8 text")


def _marks(row: str) -> dict[int, str]:
    """What makes a row plain. Beside a semicolon or a tab, a comma is a decimal mark."""
    decimal_comma = re.search(r"[;\t]", row.strip()) and not re.search(r",\D", row)
    return _SEPARATORS | {ord("%"): "#", ord(","): "." if decimal_comma else " "}
