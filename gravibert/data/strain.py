"""Reads real strain: the HDF5 of GWOSC, gwpy and pycbc, frame files and text, at any sample rate."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from gravibert.errors import InputError, require
from gravibert.text import read_table

REACH = 64.0
"""Seconds of data that are kept on each side of the event."""
MAX_BYTES = 4 * 10**9
MAX_SAMPLES = 2**27  # in memory at once: 8192 s at 16,384 Hz
MIN_RATE, MAX_RATE = 256, 65536


class _Series(NamedTuple):
    values: np.ndarray
    start: float
    spacing: float
    name: str


@dataclass(frozen=True)
class Strain:
    """One detector's float64 samples, `rate` a second from GPS `start`. `source` names it in messages."""

    detector: str
    values: np.ndarray
    start: float
    rate: int
    source: str

    @classmethod
    def from_series(cls, series: Any, source: str, detector: str | None = None) -> "Strain":
        """From a `TimeSeries` of gwpy or pycbc. The detector is that of its name, or else of the source's."""
        if hasattr(series, "delta_t"):
            return cls._checked(
                _Series(series.numpy(), float(series.start_time), series.delta_t, ""), source, detector
            )
        require(hasattr(series, "t0"), f"{source} is not a TimeSeries of gwpy or pycbc")
        return cls._checked(_from_gwpy(series), source, detector)

    @classmethod
    def _checked(cls, series: _Series, source: str, detector: str | None) -> "Strain":
        require(
            series.values.dtype.kind == "f" and series.spacing > 0,
            f"{source} does not hold real strain in time",
        )
        rate = 1 / series.spacing
        require(
            MIN_RATE <= round(rate) <= MAX_RATE and abs(rate - round(rate)) < 1e-6 * rate,
            f"{source} has {rate:.7g} samples a second, not a whole number from {MIN_RATE} to {MAX_RATE}",
        )
        recorded = detector_in(series.name)
        require(
            not (detector and recorded and detector != recorded),
            f"{source} holds {recorded}, not {detector}; detectors= follows the order of strain=",
        )
        detector = detector or recorded or detector_in(Path(source).name)
        require(detector, f"{source} does not say which detector it is from; use detectors=[H1,L1]")
        strain = cls(str(detector), np.asarray(series.values, float), series.start, round(rate), source)
        size = np.abs(strain.values[~strain.missing])
        require(
            len(size) and 1e-26 < np.median(size[:: 1 + len(size) // 10**5]) < 1e-13,
            f"{source} does not hold calibrated strain (about 1e-19): is it empty, whitened or scaled?",
        )
        return strain

    @property
    def end(self) -> float:
        return self.time_of(len(self.values))

    @property
    def missing(self) -> np.ndarray:
        """Gaps, which files fill with NaN or with zeros. A lone zero is a sample like any other."""
        zero = self.values == 0
        return ~np.isfinite(self.values) | (zero & (np.roll(zero, 1) | np.roll(zero, -1)))

    def index_of(self, time: float) -> int:
        return round((time - self.start) * self.rate)

    def time_of(self, index: int) -> float:
        return self.start + index / self.rate

    def around(self, gps: float, reach: float = REACH) -> "Strain":
        rows = _near(gps, reach, self.start, 1 / self.rate, len(self.values), self.source)
        return Strain(
            self.detector, self.values[rows].copy(), self.time_of(rows.start), self.rate, self.source
        )


def read_strains(
    paths: Sequence[Path], gps: float, detectors: Sequence[str] = (), channels: Sequence[str] = ()
) -> list[Strain]:
    """The data around `gps`, in the order of the files. `detectors` names those that do not say."""
    return distinct(
        read_strain(path, gps, detectors[index] if detectors else None, channels[index] if channels else None)
        for index, path in enumerate(paths)
    )


def distinct(strains: Iterable[Strain]) -> list[Strain]:
    found: dict[str, Strain] = {}
    for strain in strains:
        if other := found.get(strain.detector):
            raise InputError(f"{strain.detector} is given twice: by {other.source} and by {strain.source}")
        found[strain.detector] = strain
    return list(found.values())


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
    strain = Strain._checked(series, str(path), detector)
    return strain if gps is None else strain.around(gps)


def _near(gps: float, reach: float, start: float, spacing: float, count: int, source: object) -> slice:
    end = start + count * spacing
    require(
        start <= gps <= end, f"{source} covers GPS {start:.1f} to {end:.1f}, which does not include gps={gps}"
    )
    return slice(max(round((gps - reach - start) / spacing), 0), round((gps + reach - start) / spacing))


def _read_hdf5(path: Path, channel: str | None, gps: float | None) -> _Series:
    """gwpy would read the whole of a long file, and then crop it."""
    with h5py.File(path, locking=False) as file:
        if "strain/Strain" in file:
            data, name = (
                file["strain/Strain"],
                file["meta/Detector"].asstr()[()] if "meta/Detector" in file else "",
            )
            start, spacing = float(data.attrs["Xstart"]), float(data.attrs["Xspacing"])
        elif "data" in file and "delta_t" in file["data"].attrs:  # pycbc's
            data, name = file["data"], ""
            start, spacing = float(data.attrs["start_time"]), float(data.attrs["delta_t"])
        else:
            names: list[str] = []
            file.visit(names.append)
            data = file[
                _choose(channel, [name for name in names if {"x0", "dx"} <= set(file[name].attrs)], path)
            ]
            start, spacing, name = (
                float(data.attrs["x0"]),
                float(data.attrs["dx"]),
                str(data.attrs.get("name")),
            )
        require(data.ndim == 1 and spacing > 0, f"{path} does not hold a series in time")
        rows = slice(0, len(data)) if gps is None else _near(gps, REACH, start, spacing, len(data), path)
        require(
            min(rows.stop, len(data)) - rows.start <= MAX_SAMPLES, f"{path} has over {MAX_SAMPLES:,} samples"
        )
        return _Series(data[rows], start + rows.start * spacing, spacing, name)


def _read_frame(path: Path, channel: str | None) -> _Series:
    from gwpy.io.gwf import get_channel_names  # gwpy takes seconds to import
    from gwpy.timeseries import TimeSeries

    return _from_gwpy(TimeSeries.read(str(path), _choose(channel, get_channel_names(str(path)), path)))


def _from_gwpy(series: Any) -> _Series:
    return _Series(
        series.value, float(series.t0.to_value("s")), float(series.dt.to_value("s")), str(series.name)
    )


def _choose(wanted: str | None, names: Sequence[str], path: Path) -> str:
    require(names, f"{path} holds no time series in the layout of GWOSC, gwpy or pycbc")
    likely = names if len(names) == 1 else [name for name in names if "STRAIN" in name.upper()]
    matches = [name for name in names if name == wanted] if wanted else likely
    require(len(matches) == 1, f"{path} holds {', '.join(names[:6])}; choose one with channels=")
    return matches[0]


def _read_text(path: Path) -> _Series:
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
    return _Series(table[:, -1], start, 1 / rate, header)


def _times_from_column(times: np.ndarray, path: Path) -> tuple[float, int]:
    require(times[-1] > max(times[0], 1e-6), f"{path} must have increasing GPS times in its first column")
    rate = round((len(times) - 1) / (times[-1] - times[0]))
    require(rate, f"{path} has under one sample a second; is its first column a GPS time?")
    if np.abs((times - times[0]) * rate - np.arange(len(times))).max() > 0.25:
        worst = np.abs(np.diff(times) * rate - 1).argmax()
        raise InputError(f"{path} has a gap, or times with too few digits, near GPS {times[worst]:.3f}")
    return float(times[0]), rate


def _times_from_header(header: str, rows: int, path: Path) -> tuple[float, int]:
    rate, span = (
        re.search(r"(\d+)\s+samples per second", header),
        re.search(r"GPS\s+(\d+)\s+duration\s+(\d+)", header),
    )
    if not (rate and span):
        raise InputError(f"{path} has one column, but not GWOSC's header; add a first column of GPS times")
    require(
        rows == int(rate[1]) * int(span[2]), f"{path} has {rows} samples, not the {span[2]} s of its header"
    )
    return float(span[1]), int(rate[1])


def detector_in(text: str) -> str | None:
    """The one detector that a name mentions.

    >>> detector_in("L-L1_LOSC_4_V1-1167559920-32.hdf5"), detector_in("event_h1.txt"), detector_in("H1_L1")
    ('L1', 'H1', None)
    """
    found = re.findall(r"(?<![A-Z0-9])[HLVKG]1(?![A-Z0-9])", re.sub(r"OSC_\w+", "", text.upper()))
    return found[0] if len(set(found)) == 1 else None
