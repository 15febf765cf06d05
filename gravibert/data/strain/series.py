"""One detector's real strain, checked, whatever it was read from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gravibert.data.strain.quality import Flag
from gravibert.errors import InputError, require
from gravibert.physics.sites import SITES

REACH = 64.0
"""Seconds of data that are kept on each side of the event."""
MIN_RATE, MAX_RATE = 256, 65536


class Series(NamedTuple):
    """Samples as a file or a library holds them, unchecked."""

    values: np.ndarray
    start: float
    spacing: float
    name: str
    flags: tuple[Flag, ...] = ()

    @classmethod
    def from_gwpy(cls, series: Any) -> "Series":
        start, spacing = float(series.t0.to_value("s")), float(series.dt.to_value("s"))
        return cls(series.value, start, spacing, str(series.name))


@dataclass(frozen=True)
class Strain:
    """One detector's float64 samples, `rate` a second from GPS `start`. `source` names it in messages.

    `flags` are the stretches in which the file's quality and injection masks fail, if it has any.
    """

    detector: str
    values: np.ndarray
    start: float
    rate: int
    source: str
    flags: tuple[Flag, ...] = ()

    @classmethod
    def from_series(cls, series: Any, source: str, detector: str | None = None) -> "Strain":
        """From a `TimeSeries` of gwpy or pycbc. The detector is that of its name, or else of the source's."""
        if hasattr(series, "delta_t"):
            found = Series(series.numpy(), float(series.start_time), series.delta_t, "")
        else:
            require(hasattr(series, "t0"), f"{source} is not a TimeSeries of gwpy or pycbc")
            found = Series.from_gwpy(series)
        return cls.of(found, source, detector_of(found.name, source, detector)).calibrated()

    @classmethod
    def of(cls, series: Series, source: str, detector: str) -> "Strain":
        """The series, once its type and its sample rate are checked."""
        require(
            series.values.dtype.kind == "f" and series.spacing > 0,
            f"{source} does not hold real strain in time",
        )
        rate = 1 / series.spacing
        require(
            MIN_RATE <= round(rate) <= MAX_RATE and abs(rate - round(rate)) < 1e-6 * rate,
            f"{source} has {rate:.7g} samples a second, not a whole number from {MIN_RATE} to {MAX_RATE}",
        )
        return cls(
            detector, np.asarray(series.values, float), series.start, round(rate), source, series.flags
        )

    def calibrated(self) -> "Strain":
        """This strain, unless its size shows that it is something else."""
        size = np.abs(self.values[~self.missing])
        typical = np.median(size[:: 1 + len(size) // 10**5]) if len(size) else 0
        require(not typical <= 1e-26 < 1e-24 < size.max(initial=0) < 1e-13, noiseless(self.source))
        require(
            1e-26 < typical < 1e-13,
            f"{self.source} does not hold calibrated strain (about 1e-19): is it empty, whitened or scaled?",
        )
        return self

    @property
    def end(self) -> float:
        return self.time_of(len(self.values))

    @property
    def missing(self) -> np.ndarray:
        """Gaps, which files fill with NaN or with zeros. A lone zero is a sample like any other."""
        zero = self.values == 0
        return ~np.isfinite(self.values) | (zero & (np.roll(zero, 1) | np.roll(zero, -1)))

    @property
    def vetoed(self) -> np.ndarray:
        """The samples that the masks call unusable, or that hold a transient hardware injection."""
        vetoed = np.zeros(len(self.values), bool)
        for flag in self.flags:
            if flag.kind != "doubtful":
                vetoed[max(self.index_of(flag.start), 0) : max(self.index_of(flag.end), 0)] = True
        return vetoed

    def index_of(self, time: float) -> int:
        return round((time - self.start) * self.rate)

    def time_of(self, index: int) -> float:
        return self.start + index / self.rate

    def around(self, gps: float, reach: float = REACH) -> "Strain":
        """The part within `reach` seconds of `gps`, which the strain must include."""
        require_covered(gps, self.start, self.end, self.source)
        return self.cropped(gps, reach)

    def cropped(self, gps: float, reach: float = REACH) -> "Strain":
        """Whatever lies within `reach` seconds of `gps`, with the flags that touch it."""
        rows = rows_near(gps, reach, self.start, 1 / self.rate)
        part = replace(self, values=self.values[rows].copy(), start=self.time_of(rows.start))
        return replace(part, flags=tuple(f for f in self.flags if f.start < part.end and part.start < f.end))


def noiseless(source: str) -> str:
    """The refusal of a simulated signal that was saved without any noise."""
    return (
        f"{source} holds a signal without noise, which the checks cannot judge;"
        " add noise to it, or simulate it with injection= and injection.noise=false"
    )


def distinct(strains: Iterable[Strain]) -> list[Strain]:
    found: dict[str, Strain] = {}
    for strain in strains:
        if other := found.get(strain.detector):
            raise InputError(f"{strain.detector} is given twice: by {other.source} and by {strain.source}")
        found[strain.detector] = strain
    return list(found.values())


def require_covered(gps: float, start: float, end: float, source: str) -> None:
    require(
        start <= gps <= end, f"{source} covers GPS {start:.1f} to {end:.1f}, which does not include gps={gps}"
    )


def rows_near(gps: float, reach: float, start: float, spacing: float) -> slice:
    """The samples of a series that lie within `reach` seconds of `gps`."""
    return slice(*(max(round((time - start) / spacing), 0) for time in (gps - reach, gps + reach)))


def detector_of(name: str, source: str, given: str | None) -> str:
    """The detector that is given, else that of the series' name, else that of its file's name."""
    recorded = detector_in(name)
    require(
        not (given and recorded and given != recorded),
        f"{source} holds {recorded}, not {given}; detectors= follows the order of strain=",
    )
    detector = given or recorded or detector_in(Path(source).name)
    require(detector, f"{source} does not say which detector it is from; use detectors=[H1,L1]")
    return str(detector)


def detector_in(text: str) -> str | None:
    """The one detector that a name mentions.

    >>> detector_in("L-L1_LOSC_4_V1-1167559920-32.hdf5"), detector_in("event_h1.txt"), detector_in("H1_L1")
    ('L1', 'H1', None)
    """
    prefixes = "|".join([*SITES, "E[123]"])  # and the three of the Einstein Telescope
    found = re.findall(rf"(?<![A-Z0-9])(?:{prefixes})(?![A-Z0-9])", re.sub(r"OSC_\w+", "", text.upper()))
    return found[0] if len(set(found)) == 1 else None
