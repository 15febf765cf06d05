"""What the readers of strain and of noise curves share: tables, HDF5 datasets and error handling."""

import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import h5py
import numpy as np
from numpy.lib.npyio import NpzFile

from gravibert.errors import InputError, require
from gravibert.storage.text import MAX_ROWS, read_table

#: The endings of the file names that are read as HDF5.
HDF5_SUFFIXES = ".hdf5", ".h5", ".hdf"
_PICKLE_SUFFIXES = ".pkl", ".pickle", ".pt"
_FAULTS_OF_FILES = OSError, EOFError, RuntimeError, ValueError, KeyError, TypeError, BadZipFile, zlib.error


class NumericTable(NamedTuple):
    """A table of numbers whose first column is a time or a frequency.

    Attributes:
        rows: The numbers, with shape `(rows, columns)`.
        names: The name of each column. The list is empty unless the file names every column.
        header: The text above the table in a text file, joined into one line.
    """

    rows: np.ndarray
    names: list[str]
    header: str = ""


@contextmanager
def reading(path: Path, content: str, *faults: type[Exception]) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into an `InputError` of one printable line.

    Args:
        path: The file that the block reads.
        content: What the file should hold, such as "a noise curve", for the message.
        *faults: Further types of exception that also mean a damaged file.
    """
    expected: tuple[type[Exception], ...] = (*_FAULTS_OF_FILES, *faults)
    try:
        yield
    except InputError:
        raise
    except expected as error:
        cause = "".join(filter(str.isprintable, " ".join(str(error).split())))
        raise InputError(f"{path} cannot be read as {content}: {cause[:160]}") from None


def is_xml(path: Path) -> bool:
    """Whether the file's name ends in `.xml` or `.xml.gz`."""
    return path.name.lower().endswith((".xml", ".xml.gz"))


def datasets_in(file: h5py.File) -> dict[str, h5py.Dataset]:
    """Every dataset in an HDF5 file, at any depth, by its path in the file.

    We read gwpy's files with h5py too, because gwpy's own reader unpickles an attribute.
    """
    names: list[str] = []
    file.visit(names.append)
    return {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}


def as_text(value: object) -> str:
    """An HDF5 string as `str`. h5py returns either bytes or text, depending on how it was written."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def load_table(path: Path) -> NumericTable:
    """Read the table in a `.npy` file, a `.npz` file or a text file. A pickle is refused unread."""
    suffix = path.suffix.lower()
    require(
        suffix not in _PICKLE_SUFFIXES,
        f"{path} is a pickle, which could run code and so is never loaded; save its data as HDF5 or text",
    )
    if suffix not in (".npy", ".npz"):
        return _text_table(path)
    with path.open("rb") as file:
        if suffix == ".npy":
            require(file.read(6) == np.lib.format.MAGIC_PREFIX, f"{path} was not written by numpy.save")
            return _array_table(np.load(path, mmap_mode="r", allow_pickle=False), path)
        arrays = {name: np.asarray(array) for name, array in NpzFile(file, allow_pickle=False).items()}
    series = {name: array for name, array in arrays.items() if array.size > 1}
    return _array_table(series.popitem()[1], path) if len(series) == 1 else _named_table(series, path)


def _text_table(path: Path) -> NumericTable:
    header, rows = read_table(path)
    names = _column_names(header, rows.shape[1])
    # pandas writes its index as a first column with no name, which is dropped.
    if len(names) == rows.shape[1] > 2 and not names[0]:
        rows, names = rows[:, 1:], names[1:]
    return NumericTable(rows, names, " ".join(header.split()))


def _column_names(header: str, count: int) -> list[str]:
    """The names in the last line of a header, without units, and spelled so that Hydra needs no quotes.

    >>> _column_names("# Freq (Hz)\\tHanford PSD (1/Hz)\\tVirgo_PSD (1/Hz)", 3)
    ['Freq', 'Hanford_PSD', 'Virgo_PSD']
    """
    last = next((line for line in reversed(header.splitlines()) if re.search(r"\w", line)), "")
    line = re.sub(r"\([^()]*\)|\[[^][]*\]", "", last.lstrip("#% "))
    for cells in re.split(r"[\t,;|]", line), line.split():
        if len(cells) == count:
            return [re.sub(r"[^\w:.-]+", "_", cell, flags=re.ASCII).strip("_") for cell in cells]
    return []


def _array_table(array: np.ndarray, path: Path) -> NumericTable:
    """The table in one array, which is transposed if its series are rows and not columns."""
    if array.dtype.names:
        return _named_table({name: array[name] for name in array.dtype.names}, path)
    require(array.dtype.kind in "fiu", f"{path} holds {array.dtype.name} values, not real numbers")
    require(
        array.ndim == 2 and min(array.shape) > 1,
        f"{path} holds an array of shape {array.shape}, with no times or frequencies beside its values;"
        " save both, with numpy.column_stack",
    )
    require(max(array.shape) <= MAX_ROWS, f"{path} has over {MAX_ROWS:,} rows")
    lies_across = array.shape[0] < array.shape[1] and _increases(array[0])
    return NumericTable(np.asarray(array.T if lies_across else array, float), [])


def _named_table(arrays: Mapping[str, np.ndarray], path: Path) -> NumericTable:
    """The one array that increases throughout is the axis. Each real array of its shape is a column."""
    real = {name: array for name, array in arrays.items() if array.ndim == 1 and array.dtype.kind in "fiu"}
    axes = [name for name, array in real.items() if _increases(array)]
    require(
        len(axes) == 1,
        f"{path} holds the arrays {', '.join(list(arrays)[:6])}, of which exactly one must be"
        " increasing times or frequencies",
    )
    names = [*axes, *(name for name in real if name not in axes and len(real[name]) == len(real[axes[0]]))]
    require(len(names) > 1, f"{path} holds no real values for each entry of {axes[0]}")
    return NumericTable(np.column_stack([real[name] for name in names]).astype(float), names)


def _increases(values: np.ndarray) -> bool:
    return bool((values[1:] > values[:-1]).all())
