"""Reads the noise curves in a file: a table, the HDF5 of pycbc, gwpy or PESummary, or LIGO's XML."""

from pathlib import Path
from typing import NamedTuple
from xml.sax import SAXException

import h5py
import numpy as np

from gravibert.errors import require
from gravibert.physics.array_files import HDF5_SUFFIXES, as_text, datasets_in, is_xml, load_table, reading

#: The largest size of a file of curves or, in an HDF5 file, of the curves alone.
MAX_BYTES = 200_000_000
#: An ASD above this, in 1/sqrt(Hz), is a placeholder outside the curve's band. The values of a real detector
#: stay below 1e-12, even at 1 Hz.
FILLER = 1e-11


class Column(NamedTuple):
    """One noise curve as its file holds it, before any check.

    Attributes:
        name: The name of its column, dataset or detector. It is empty if the file gives none.
        frequencies: The frequencies in Hz.
        values: The ASD or the PSD at those frequencies.
    """

    name: str
    frequencies: np.ndarray
    values: np.ndarray


def columns_in(path: Path) -> list[Column]:
    """Every curve in a file, in the file's order. The ending of its name decides how it is read."""
    # An HDF5 file may have any size, since the curves are a small part of a data release.
    if path.suffix.lower() in HDF5_SUFFIXES:
        read = _hdf5_columns
    else:
        require(path.stat().st_size <= MAX_BYTES, f"{path} is larger than {MAX_BYTES // 10**6} MB")
        read = _xml_columns if is_xml(path) else _table_columns
    with reading(path, "a noise curve"):
        return read(path)


def _table_columns(path: Path) -> list[Column]:
    rows, names, _ = load_table(path)
    require(rows.shape[1] > 1, f"{path} must have 2 columns, frequency and then noise level, not 1")
    # An index or decimal commas add columns that are not curves, and those must not be offered as curves.
    if rows.shape[1] > 2:
        for number, values in enumerate(rows.T[1:], 2):
            require(
                not FILLER < values[values > 0].min(initial=np.inf) < values.max(),
                f"{path} has {rows.shape[1]} columns, but column {number} is no noise level;"
                " the frequency must come first, and only curves after it",
            )
    return [
        Column(names[index] if names else "", rows[:, 0], rows[:, index]) for index in range(1, rows.shape[1])
    ]


def _hdf5_columns(path: Path) -> list[Column]:
    with h5py.File(path, locking=False) as file:
        curves = {name: data for name, data in datasets_in(file).items() if _is_curve(data)}
        require(curves, f"{path} holds no real frequency series in the layout of pycbc, gwpy or PESummary")
        require(
            sum(data.nbytes for data in curves.values()) <= MAX_BYTES,
            f"{path} holds over {MAX_BYTES // 10**6} MB of curves",
        )
        return [Column(name, *_dataset_curve(data)) for name, data in curves.items()]


def _is_curve(data: h5py.Dataset) -> bool:
    in_hertz = "delta_f" in data.attrs or as_text(data.attrs.get("xunit")) == "Hz"
    return data.dtype.kind == "f" and (
        (data.ndim == 1 and in_hertz) or (data.ndim == 2 and data.shape[1] == 2)
    )


def _dataset_curve(data: h5py.Dataset) -> tuple[np.ndarray, np.ndarray]:
    values, attributes = np.asarray(data, float), data.attrs
    if values.ndim == 2:
        return values[:, 0], values[:, 1]
    # pycbc's searches scale the strain up, so that its PSD fits into float32.
    if "delta_f" in attributes:
        scale = float(data.file.attrs.get("dynamic_range_factor", 1))
        return attributes["delta_f"] * np.arange(len(values)), values / scale**2
    # gwpy lists the frequencies if they are unevenly spaced.
    if "xindex" in attributes:
        return np.asarray(attributes["xindex"], float), values
    return attributes["x0"] + attributes["dx"] * np.arange(len(values)), values


def _xml_columns(path: Path) -> list[Column]:
    # These imports take a second, so only XML files pay for them.
    from igwn_ligolw import ligolw, utils
    from lal.series import PSDContentHandler, read_psd_xmldoc

    with reading(path, "LIGO's XML", SAXException, ligolw.ElementError), path.open("rb") as file:
        document = utils.load_fileobj(file, contenthandler=PSDContentHandler)
        found = read_psd_xmldoc(document, root_name=None)
    columns = [
        Column(name, psd.f0 + psd.deltaF * np.arange(psd.data.length), _unpadded(np.array(psd.data.data)))
        for name, psd in found.items()
        if psd is not None
    ]
    require(columns, f"{path} holds no PSD")
    return columns


def _unpadded(values: np.ndarray) -> np.ndarray:
    """In XML, pycbc repeats a curve's first value below its cutoff. Those copies become zeros again."""
    changes = np.flatnonzero((values != values[:1]) & (values > 0))
    if len(changes):
        values[: changes[0] - 1] = 0
    return values
