"""Reads real strain: the HDF5 of GWOSC, gwpy and pycbc, frame files and text, at any sample rate."""

import re
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from gravibert.data.strain import REACH, Series, Strain, distinct, near
from gravibert.errors import InputError, require
from gravibert.text import read_table

MAX_BYTES = 4 * 10**9
MAX_SAMPLES = 2**27  # in memory at once: 8192 s at 16,384 Hz


def read_strains(
    paths: Sequence[Path], gps: float, detectors: Sequence[str] = (), channels: Sequence[str] = ()
) -> list[Strain]:
    """The data around `gps`, in the order of the files. `detectors` names those that do not say."""
    return distinct(
        read_strain(path, gps, detectors[index] if detectors else None, channels[index] if channels else None)
        for index, path in enumerate(paths)
    )


def read_strain(
    path: Path, gps: float | None = None, detector: str | None = None, channel: str | None = None
) -> Strain:
    """The data around `gps`, or all there are."""
    require(path.is_file(), f"there is no strain file {path}")
    require(path.stat().st_size <= MAX_BYTES, f"{path} is larger than {MAX_BYTES // 10**9} GB")
    try:
        if path.suffix.lower() in (".hdf5", ".h5", ".hdf"):
            series = _read_hdf5(path, channel, gps)
        else:
            series = _read_frame(path, channel) if path.suffix.lower() == ".gwf" else _read_text(path)
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} cannot be read as strain: {' '.join(str(error).split())[:160]}") from None
    strain = Strain.checked(series, str(path), detector)
    return strain if gps is None else strain.around(gps)


def _read_hdf5(path: Path, channel: str | None, gps: float | None) -> Series:
    """gwpy would read the whole of a long file, and then crop it."""
    with h5py.File(path, locking=False) as file:
        data, start, spacing, name = _locate(file, channel, path)
        require(data.ndim == 1 and spacing > 0, f"{path} does not hold a series in time")
        rows = slice(0, len(data)) if gps is None else near(gps, REACH, start, spacing, len(data), path)
        require(len(range(len(data))[rows]) <= MAX_SAMPLES, f"{path} has over {MAX_SAMPLES:,} samples")
        return Series(data[rows], start + rows.start * spacing, spacing, name)


def _locate(file: h5py.File, channel: str | None, path: Path) -> Series:
    """In the layout of GWOSC, of pycbc or of gwpy. The values are not read yet."""
    if "strain/Strain" in file:
        data = file["strain/Strain"]
        name = file["meta/Detector"].asstr()[()] if "meta/Detector" in file else ""
        return Series(data, float(data.attrs["Xstart"]), float(data.attrs["Xspacing"]), name)
    if "data" in file and "delta_t" in file["data"].attrs:
        data = file["data"]
        return Series(data, float(data.attrs["start_time"]), float(data.attrs["delta_t"]), "")
    names: list[str] = []
    file.visit(names.append)
    data = file[_choose(channel, [name for name in names if {"x0", "dx"} <= set(file[name].attrs)], path)]
    return Series(data, float(data.attrs["x0"]), float(data.attrs["dx"]), str(data.attrs.get("name")))


def _read_frame(path: Path, channel: str | None) -> Series:
    from gwpy.io.gwf import get_channel_names  # gwpy takes seconds to import
    from gwpy.timeseries import TimeSeries

    return Series.from_gwpy(TimeSeries.read(str(path), _choose(channel, get_channel_names(str(path)), path)))


def _choose(wanted: str | None, names: Sequence[str], path: Path) -> str:
    require(names, f"{path} holds no time series in the layout of GWOSC, gwpy or pycbc")
    likely = names if len(names) == 1 else [name for name in names if "STRAIN" in name.upper()]
    matches = [name for name in names if name == wanted] if wanted else likely
    require(len(matches) == 1, f"{path} holds {', '.join(names[:6])}; choose one with channels=")
    return matches[0]


def _read_text(path: Path) -> Series:
    """Columns of GPS time and strain, or strain alone under GWOSC's header. Any text may stand above."""
    header, table = read_table(path)
    require(
        table.shape[1] <= 2, f"{path} must have columns of GPS time and strain, not {table.shape[1]} columns"
    )
    start, rate = (
        _times_from_column(table[:, 0], path)
        if table.shape[1] == 2
        else _times_from_header(header, len(table), path)
    )
    return Series(table[:, -1], start, 1 / rate, header)


def _times_from_column(times: np.ndarray, path: Path) -> tuple[float, int]:
    require(times[-1] > max(times[0], 1e-6), f"{path} must have increasing GPS times in its first column")
    rate = round((len(times) - 1) / (times[-1] - times[0]))
    require(rate, f"{path} has under one sample a second; is its first column a GPS time?")
    if np.abs((times - times[0]) * rate - np.arange(len(times))).max() > 0.25:
        worst = np.abs(np.diff(times) * rate - 1).argmax()
        raise InputError(f"{path} has a gap, or times with too few digits, near GPS {times[worst]:.3f}")
    return float(times[0]), rate


def _times_from_header(header: str, rows: int, path: Path) -> tuple[float, int]:
    rate = re.search(r"(\d+)\s+samples per second", header)
    span = re.search(r"GPS\s+(\d+)\s+duration\s+(\d+)", header)
    if not (rate and span):
        raise InputError(f"{path} has one column, but not GWOSC's header; add a first column of GPS times")
    require(
        rows == int(rate[1]) * int(span[2]), f"{path} has {rows} samples, not the {span[2]} s of its header"
    )
    return float(span[1]), int(rate[1])
