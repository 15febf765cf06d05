"""Reads real strain: GWOSC's and gwpy's HDF5, frame files and text, at any sample rate."""

import gzip
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import h5py
import numpy as np
from gwpy.io.gwf import get_channel_names
from gwpy.timeseries import TimeSeries

from gravibert.errors import InputError, require

REACH = 64.0
"""Seconds of data that are kept on each side of the event."""
MAX_BYTES = 4 * 10**9
MIN_RATE, MAX_RATE = 256, 65536

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+|nan)(?:e[-+]?\d+)?"


@dataclass(frozen=True)
class Strain:
    """One detector's float64 samples, `rate` a second from GPS `start`. `source` names it in messages."""

    detector: str
    values: np.ndarray
    start: float
    rate: int
    source: str

    @classmethod
    def from_series(cls, series: TimeSeries, source: str, detector: str | None = None) -> "Strain":
        """The detector is that of the series' name or, failing that, of the source's."""
        rate = 1 / series.dt.value
        require(
            MIN_RATE <= round(rate) <= MAX_RATE and abs(rate - round(rate)) < 1e-6 * rate,
            f"{source} has {rate:.7g} samples a second, not a whole number from {MIN_RATE} to {MAX_RATE}",
        )
        recorded = detector_in(str(series.name))
        require(
            not (detector and recorded and detector != recorded),
            f"{source} holds {recorded}, not {detector}; detectors= follows the order of strain=",
        )
        detector = detector or recorded or detector_in(Path(source).name)
        require(detector, f"{source} does not say which detector it is from; use detectors=[H1,L1]")
        strain = cls(
            str(detector), np.asarray(series.value, float), float(series.t0.value), round(rate), source
        )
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

    def around(self, gps: float) -> "Strain":
        require(
            self.start <= gps <= self.end,
            f"{self.source} covers GPS {self.start:.1f} to {self.end:.1f}, which does not include gps={gps}",
        )
        first = max(self.index_of(gps - REACH), 0)
        values = self.values[first : self.index_of(gps + REACH)].copy()
        return Strain(self.detector, values, self.time_of(first), self.rate, self.source)


def read_strains(
    paths: Sequence[Path], gps: float, detectors: Sequence[str] = (), channels: Sequence[str] = ()
) -> list[Strain]:
    """The data around `gps`, in the order of the files. `detectors` names those that do not say."""
    strains: dict[str, Strain] = {}
    for index, path in enumerate(paths):
        series = read_series(path, channels[index] if channels else None)
        strain = Strain.from_series(series, str(path), detectors[index] if detectors else None).around(gps)
        if other := strains.get(strain.detector):
            raise InputError(f"{strain.detector} is given twice: by {other.source} and by {path}")
        strains[strain.detector] = strain
    return list(strains.values())


def read_series(path: Path, channel: str | None = None) -> TimeSeries:
    require(path.is_file(), f"there is no strain file {path}")
    require(path.stat().st_size <= MAX_BYTES, f"{path} is larger than {MAX_BYTES // 10**9} GB")
    readers = {".hdf5": _read_hdf5, ".h5": _read_hdf5, ".hdf": _read_hdf5, ".gwf": _read_frame}
    try:
        return readers.get(path.suffix.lower(), _read_text)(path, channel)
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError, KeyError, TypeError, EOFError) as error:
        raise InputError(f"{path} cannot be read as strain: {' '.join(str(error).split())[:160]}") from None


def _read_hdf5(path: Path, channel: str | None) -> TimeSeries:
    with h5py.File(path) as file:
        if "strain/Strain" in file:
            series = TimeSeries.read(file, format="hdf5.gwosc")
            series.name = file["meta/Detector"].asstr()[()] if "meta/Detector" in file else None
            return series
        names: list[str] = []
        file.visit(names.append)
        name = _choose(channel, [name for name in names if {"x0", "dx"} <= set(file[name].attrs)], path)
        return TimeSeries.read(file, path=name, format="hdf5")


def _read_frame(path: Path, channel: str | None) -> TimeSeries:
    return TimeSeries.read(str(path), _choose(channel, get_channel_names(str(path)), path))


def _choose(wanted: str | None, names: Sequence[str], path: Path) -> str:
    require(names, f"{path} holds no time series in GWOSC's or gwpy's layout")
    likely = names if len(names) == 1 else [name for name in names if "STRAIN" in name.upper()]
    matches = [name for name in names if name == wanted] if wanted else likely
    require(len(matches) == 1, f"{path} holds {', '.join(names[:6])}; choose one with channels=")
    return matches[0]


def _read_text(path: Path, _channel: str | None) -> TimeSeries:
    """Columns of GPS time and strain, or strain alone under GWOSC's header. Any text may stand above."""
    with (gzip.open if path.suffix == ".gz" else open)(
        path, "rt", encoding="utf-8-sig", errors="replace"
    ) as file:
        rows = (re.sub(r"""[,;|"']""", " ", line).strip() for line in file)
        header = ""
        for first in rows:
            if re.fullmatch(rf"(?:{_NUMBER}(?:\s+|$))+", first, re.IGNORECASE):
                break
            header += first[:200] + "\n"
        else:
            raise InputError(f"{path} has no rows of numbers; strain files are .hdf5, .gwf or UTF-8 text")
        require(
            len(first.split()) <= 2, f"{path} must have columns of GPS time and strain, with decimal points"
        )
        table = np.loadtxt(chain([first], rows), ndmin=2)
    start, rate = (
        _times_from_column(table[:, 0], path)
        if table.shape[1] == 2
        else _times_from_header(header, len(table), path)
    )
    return TimeSeries(table[:, -1], t0=start, sample_rate=rate, name=header)


def _times_from_column(times: np.ndarray, path: Path) -> tuple[float, int]:
    require(times[-1] > times[0], f"{path} must have increasing GPS times in its first column")
    rate = round((len(times) - 1) / (times[-1] - times[0]))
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
