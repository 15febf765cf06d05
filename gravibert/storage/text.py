"""Reads tables of numbers, such as noise curves and strain, from text files as people save them."""

import gzip
import re
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gravibert.errors import InputError, require

#: The largest number of rows that a table may have.
MAX_ROWS = 2**27
# The most characters that are read as one line.
_LONGEST_LINE = 10_000
# The most lines that are searched for the first row of numbers.
_LONGEST_HEADER = 10_000

_SEPARATORS = dict.fromkeys(map(ord, ";|\"'\t\xa0"), " ")
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+|nan|inf)(?:e[-+]?\d+)?"
# A line is a row of the table if it holds only numbers. It also counts as one if it has a few other cells
# around a number such as 1.2e-23, so that a damaged first row is reported and not skipped as a header.
_ROW = re.compile(
    rf"(?:{_NUMBER}(?:\s+|$))+|(?:[^\s:=]+\s+){{1,2}}-?\d\.\d+e-\d\d(?:\s+\S+)?(?:\s+{_NUMBER})*",
    re.IGNORECASE,
)
# What a spreadsheet writes into a cell that it could not compute. It must not be taken for a comment.
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NV\b|NAME\?|(?:DIV/0|NULL|NUM|REF|VALUE)!)")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1a]")


def read_table(path: Path) -> tuple[str, np.ndarray]:
    """Read a table of numbers from a text file, which is unpacked if its name ends in `.gz`.

    Spaces, tabs, commas, semicolons or vertical bars separate the cells. `#` and `%` start comments.

    Returns:
        The text above the first row, and the numbers with shape `(rows, columns)`.

    Raises:
        InputError: If the file cannot be read, or a line is not a row like the first.
    """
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
            if "#" in line:
                _refuse_error_cell(line, number, path)
            yield line.translate(marks)

    try:
        table = np.loadtxt(rows(), ndmin=2)
    except InputError:
        raise
    except ValueError:
        number, line = latest
        _refuse_binary(line, path)
        fault = (
            "holds more than numbers" if line is first else f"is not a row of numbers like {_quoted(first)}"
        )
        raise InputError(f"{path}, line {number}: {_quoted(line)} {fault}") from None
    require(len(table) <= MAX_ROWS, f"{path} has over {MAX_ROWS:,} rows")
    return "".join(header), table


def _header(lines: Iterator[str], path: Path) -> tuple[list[str], str]:
    """The lines above the first row, and that row."""
    header: list[str] = []
    for line in islice(lines, _LONGEST_HEADER):
        _refuse_binary(line, path)
        _refuse_error_cell(line, len(header) + 1, path)
        if _ROW.fullmatch(line.translate(_marks(line)).partition("#")[0].strip()):
            require(
                len(line) < _LONGEST_LINE,
                f"{path} has a line of over {_LONGEST_LINE:,} characters; each series must be a column",
            )
            return header, line
        header.append(line)
    raise InputError(f"{path} has no rows of numbers")


def _refuse_binary(line: str, path: Path) -> None:
    require(
        not _CONTROL_CHARACTER.search(line),
        f"{path} is not UTF-8 text: it is UTF-16, or binary. The binary files that are read end in"
        " .hdf5, .h5, .hdf, .npy, .npz, .gz or, for strain, .gwf",
    )


def _refuse_error_cell(line: str, number: int, path: Path) -> None:
    if (start := line.find("#")) >= 0 and (cell := _SPREADSHEET_ERROR.match(line, start)):
        raise InputError(f"{path}, line {number}: {cell[0]} is a spreadsheet's error, not a number")


def _quoted(line: str) -> str:
    plain = " ".join(line.split())[:60]
    return f"'{''.join(each if each.isascii() and each.isprintable() else '?' for each in plain)}'"


def _marks(row: str) -> dict[int, str]:
    """A table for `str.translate` that turns rows like this one into numbers separated by spaces.

    In a row that has semicolons or tabs, a comma that is followed by a digit is a decimal mark.
    """
    decimal_comma = re.search(r"[;\t]", row.strip()) and not re.search(r",\D", row)
    return _SEPARATORS | {ord("%"): "#", ord(","): "." if decimal_comma else " "}
