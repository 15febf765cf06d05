"""One detector's real strain, checked, whatever it was read from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gravibert.errors import InputError, require

REACH = 64.0
"""Seconds of data that are kept on each side of the event."""
MIN_RATE, MAX_RATE = 256, 65536


class Series(NamedTuple):
    """Samples as a file or a library holds them, unchecked."""

    values: np.ndarray
    start: float
    spacing: float
    name: str

    @classmethod
    def from_gwpy(cls, series: Any) -> "Series":
        start, spacing = float(series.t0.to_value("s")), float(series.dt.to_value("s"))
        return cls(series.value, start, spacing, str(series.name))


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
            return cls.checked(
                Series(series.numpy(), float(series.start_time), series.delta_t, ""), source, detector
            )
        require(hasattr(series, "t0"), f"{source} is not a TimeSeries of gwpy or pycbc")
        return cls.checked(Series.from_gwpy(series), source, detector)

    @classmethod
    def checked(cls, series: Series, source: str, detector: str | None) -> "Strain":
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
        rows = near(gps, reach, self.start, 1 / self.rate, len(self.values), self.source)
        return Strain(
            self.detector, self.values[rows].copy(), self.time_of(rows.start), self.rate, self.source
        )


def distinct(strains: Iterable[Strain]) -> list[Strain]:
    found: dict[str, Strain] = {}
    for strain in strains:
        if other := found.get(strain.detector):
            raise InputError(f"{strain.detector} is given twice: by {other.source} and by {strain.source}")
        found[strain.detector] = strain
    return list(found.values())


def near(gps: float, reach: float, start: float, spacing: float, count: int, source: object) -> slice:
    end = start + count * spacing
    require(
        start <= gps <= end, f"{source} covers GPS {start:.1f} to {end:.1f}, which does not include gps={gps}"
    )
    return slice(max(round((gps - reach - start) / spacing), 0), round((gps + reach - start) / spacing))


def detector_in(text: str) -> str | None:
    """The one detector that a name mentions.

    >>> detector_in("L-L1_LOSC_4_V1-1167559920-32.hdf5"), detector_in("event_h1.txt"), detector_in("H1_L1")
    ('L1', 'H1', None)
    """
    found = re.findall(r"(?<![A-Z0-9])[HLVKG]1(?![A-Z0-9])", re.sub(r"OSC_\w+", "", text.upper()))
    return found[0] if len(set(found)) == 1 else None
