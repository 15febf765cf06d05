"""Lists the time series in a file: the HDF5 of GWOSC, gwpy or pycbc, a frame file, or a table."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from gravibert.data.strain.quality import STANDARD_BITS, Flag, flags_in, mask_of, merged
from gravibert.data.strain.series import REACH, Series, detector_in, rows_near
from gravibert.errors import InputError, require
from gravibert.physics.array_files import HDF5_SUFFIXES, as_text, datasets_in, is_xml, load_table

#: The largest size of a strain file.
MAX_BYTES = 4 * 10**9
#: The most samples that are read from an HDF5 series at once. That is 8192 s at 16,384 Hz.
MAX_SAMPLES = 2**27

#: The key that `channels_in` gives to the series of a file that has no channels to choose from.
ONLY = ""

# Where GWOSC's HDF5 files keep each mask, and the names of its bits.
_GWOSC_MASKS = {
    "DQMASK": ("quality/simple/DQmask", "quality/simple/DQShortnames"),
    "INJMASK": ("quality/injections/Injmask", "quality/injections/InjShortnames"),
}


class Channel(NamedTuple):
    """One time series in a file, whose samples may not have been read yet.

    Attributes:
        path: The file.
        label: The series' name or the file's header, which may say which detector it is from.
        start: The GPS time at which the series starts.
        end: The GPS time at which it ends.
        read: Given a GPS time, it reads at least the samples within `REACH` seconds of that. Given `None`, it
            reads them all.
    """

    path: Path
    label: str
    start: float
    end: float
    read: Callable[[float | None], Series]


def channels_in(path: Path) -> dict[str, Channel]:
    """The time series in a file, under the names that `channels=` takes. Masks are not among them.

    The ending of the file's name decides how it is read.
    """
    require(path.is_file(), f"there is no strain file {path}")
    require(path.stat().st_size <= MAX_BYTES, f"{path} is larger than {MAX_BYTES // 10**9} GB")
    require(not is_xml(path), f"{path} is XML, which is read for noise curves but not for strain")
    if path.suffix.lower() in HDF5_SUFFIXES:
        return _hdf5_channels(path)
    return _frame_channels(path) if path.suffix.lower() == ".gwf" else _table_channels(path)


def _hdf5_channels(path: Path) -> dict[str, Channel]:
    with h5py.File(path, locking=False) as file:
        if "strain/Strain" in file:
            detector = as_text(file["meta/Detector"][()]) if "meta/Detector" in file else ""
            return {ONLY: _hdf5_channel(path, file["strain/Strain"], detector)}
        found = {
            key: _hdf5_channel(path, data, as_text(data.attrs.get("name", key)))
            for key, data in datasets_in(file).items()
            if _grid(data) and not mask_of(key)
        }
        return {ONLY: found["data"]} if list(found) == ["data"] else found


def _grid(data: h5py.Dataset) -> tuple[float, float] | None:
    """The start and spacing of a series in time, under the names that GWOSC, pycbc or gwpy gives them."""
    for start, spacing in ("Xstart", "Xspacing"), ("start_time", "delta_t"), ("x0", "dx"):
        if {start, spacing} <= set(data.attrs) and as_text(data.attrs.get("xunit", "s")) == "s":
            return float(data.attrs[start]), float(data.attrs[spacing])
    return None


def _hdf5_channel(path: Path, data: h5py.Dataset, label: str) -> Channel:
    start, spacing = _grid(data) or (0.0, 0.0)
    require(data.ndim == 1 and spacing > 0, f"{path} does not hold a series in time")
    key, count = data.name, len(data)

    def read(gps: float | None) -> Series:
        """Read only the samples that are needed. gwpy and pycbc would read all, and then crop them."""
        rows = slice(0, count) if gps is None else rows_near(gps, REACH, start, spacing)
        require(len(range(count)[rows]) <= MAX_SAMPLES, f"{path} has over {MAX_SAMPLES:,} samples")
        with h5py.File(path, locking=False) as file:
            flags = merged(_hdf5_flags(file, label, start))
            return Series(file[key][rows], start + rows.start * spacing, spacing, label, flags)

    return Channel(path, label, start, start + count * spacing, read)


def _hdf5_flags(file: h5py.File, label: str, start: float) -> Iterator[Flag]:
    """The flags of the masks in GWOSC's own layout, or of mask channels that gwpy saved with the strain."""
    for key, data in datasets_in(file).items():
        if mask := _mask_for(label, key):
            place, names = _GWOSC_MASKS[mask]
            bits = map(as_text, file[names]) if key == place and names in file else STANDARD_BITS[mask]
            yield from flags_in(data[()], dict(enumerate(bits)), *(_grid(data) or (start, 1.0)))


def _mask_for(strain: str, channel: str) -> str | None:
    """Which mask the channel is, unless it belongs to another detector than the strain."""
    return mask_of(channel) if detector_in(channel) in (None, detector_in(strain)) else None


def _frame_channels(path: Path) -> dict[str, Channel]:
    import lalframe

    # gwpy takes seconds to import, so only frame files pay for it.
    from gwpy.io.gwf import data_segments, get_channel_names

    file = lalframe.FrameUFrFileOpen(str(path), "r")
    # Without a table of contents, gwpy would crash the process.
    require(
        lalframe.FrameUFrTOCRead(file) is not None,
        f"{path} lacks the table of contents that ends a frame file; was its download cut short?",
    )
    names = get_channel_names(str(path))
    start, end = map(float, data_segments([str(path)], names[0]).extent()) if names else (0, 0)
    return {
        name: Channel(path, name, start, end, partial(_read_frame, path, name, names))
        for name in names
        if not mask_of(name)
    }


def _read_frame(path: Path, name: str, names: list[str], gps: float | None) -> Series:
    """Read one channel and its flags. A frame is compressed in one piece, so `gps` cannot save any work."""
    from gwpy.timeseries import TimeSeries

    flags: list[Flag] = []
    for other in names:
        if mask := _mask_for(name, other):
            words = Series.from_gwpy(TimeSeries.read(str(path), other))
            bits = _frame_bits(path, other) or dict(enumerate(STANDARD_BITS[mask]))
            flags += flags_in(words.values, bits, words.start, words.spacing)
    return Series.from_gwpy(TimeSeries.read(str(path), name))._replace(flags=merged(flags))


def _frame_bits(path: Path, name: str) -> dict[int, str]:
    """The names of a mask's bits, by their position.

    GWOSC writes them as the channel's unit, as in `0:DATA 1:CBC_CAT1`, and gwpy drops that unit.
    """
    import lalframe

    file = lalframe.FrameUFrFileOpen(str(path), "r")
    channel = lalframe.FrameUFrChanRead(file, name, 0)
    unit = lalframe.FrameUFrChanVectorQueryUnitY(channel) or ""
    return {int(bit): meaning for bit, meaning in re.findall(r"(\d+):(\w+)", unit)}


def _table_channels(path: Path) -> dict[str, Channel]:
    """The series in a table, which may have one of three layouts.

    They are GPS time and strain, GPS time and several named columns, and strain alone under GWOSC's header.
    """
    rows, names, header = load_table(path)
    count = rows.shape[1]
    require(count <= 2 or names, f"{path} must have columns of GPS time and strain, not {count} columns")
    start, rate = (
        _times_from_column(rows[:, 0], path) if count > 1 else _times_from_header(header, len(rows), path)
    )

    def channel(column: int, label: str) -> Channel:
        series = Series(rows[:, column], start, 1 / rate, label)
        return Channel(path, label, start, start + len(rows) / rate, lambda gps: series)

    if count <= 2:
        return {ONLY: channel(-1, header or " ".join(names))}
    return {name: channel(column, name) for column, name in enumerate(names) if column}


def _times_from_column(times: np.ndarray, path: Path) -> tuple[float, int]:
    require(np.isfinite(times).all(), f"{path} has a time that is not a number")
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
