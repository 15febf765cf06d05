"""One detector's real strain, in the same checked form whatever it was read from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gravibert.data.strain.quality import Flag
from gravibert.errors import InputError, require
from gravibert.physics.sites import SITES

#: The seconds of data that are kept on each side of the event.
REACH = 64.0
#: The lowest sample rate that is accepted, in Hz.
MIN_RATE = 256
#: The highest sample rate that is accepted, in Hz.
MAX_RATE = 65536


class Series(NamedTuple):
    """A time series as a file or a library holds it, before any check.

    Attributes:
        values: The samples.
        start: The GPS time of the first sample.
        spacing: The seconds between samples.
        name: The name of its channel, or other text that may say which detector it is from.
        flags: The stretches in which the file's masks fail.
    """

    values: np.ndarray
    start: float
    spacing: float
    name: str
    flags: tuple[Flag, ...] = ()

    @classmethod
    def from_gwpy(cls, series: Any) -> "Series":
        """The samples, times and name of a gwpy `TimeSeries`."""
        start, spacing = float(series.t0.to_value("s")), float(series.dt.to_value("s"))
        return cls(series.value, start, spacing, str(series.name))


@dataclass(frozen=True)
class Strain:
    """One detector's strain, at a whole number of samples a second.

    Attributes:
        detector: The detector's name, such as `H1`.
        values: The samples, in float64.
        start: The GPS time of the first sample.
        rate: The samples in a second.
        source: What messages call this strain, which is usually its file.
        flags: The stretches in which the file's quality and injection masks fail, if it has masks.
    """

    detector: str
    values: np.ndarray
    start: float
    rate: int
    source: str
    flags: tuple[Flag, ...] = ()

    @classmethod
    def from_series(cls, series: Any, source: str, detector: str | None = None) -> "Strain":
        """Make checked, calibrated strain from a series in memory.

        Args:
            series: A `TimeSeries` of gwpy or pycbc.
            source: What messages should call it.
            detector: The detector's name. By default it is taken from the series' name, or else from
                `source`.
        """
        if hasattr(series, "delta_t"):
            found = Series(series.numpy(), float(series.start_time), series.delta_t, "")
        else:
            require(hasattr(series, "t0"), f"{source} is not a TimeSeries of gwpy or pycbc")
            found = Series.from_gwpy(series)
        return cls.of(found, source, detector_of(found.name, source, detector)).calibrated()

    @classmethod
    def of(cls, series: Series, source: str, detector: str) -> "Strain":
        """Make strain from a series, after checking that it is real and has an acceptable sample rate.

        Args:
            series: The samples and their times.
            source: What messages should call it.
            detector: The detector's name.
        """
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
        """Return this strain, after checking that its median magnitude lies between 1e-26 and 1e-13.

        Raises:
            InputError: If it does not, as when the data are empty, whitened, scaled or free of noise.
        """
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
        """The GPS time at which the strain ends, which is one step after its last sample."""
        return self.time_of(len(self.values))

    @property
    def missing(self) -> np.ndarray:
        """Whether each sample lies in a gap: it is not finite, or is one of several zeros in a row."""
        zero = self.values == 0
        return ~np.isfinite(self.values) | (zero & (np.roll(zero, 1) | np.roll(zero, -1)))

    @property
    def vetoed(self) -> np.ndarray:
        """Whether the masks mark each sample as unusable, or as holding a transient hardware injection."""
        vetoed = np.zeros(len(self.values), bool)
        for flag in self.flags:
            if flag.kind != "doubtful":
                vetoed[max(self.index_of(flag.start), 0) : max(self.index_of(flag.end), 0)] = True
        return vetoed

    def index_of(self, time: float) -> int:
        """The index of the sample nearest to a GPS time. It may lie outside the series."""
        return round((time - self.start) * self.rate)

    def time_of(self, index: int) -> float:
        """The GPS time of the sample with this index."""
        return self.start + index / self.rate

    def around(self, gps: float, reach: float = REACH) -> "Strain":
        """The part within `reach` seconds of `gps`. Raises `InputError` if `gps` lies outside the strain."""
        require_covered(gps, self.start, self.end, self.source)
        return self.cropped(gps, reach)

    def cropped(self, gps: float, reach: float = REACH) -> "Strain":
        """The part within `reach` seconds of `gps`, which may be empty, with the flags that overlap it."""
        rows = rows_near(gps, reach, self.start, 1 / self.rate)
        part = replace(self, values=self.values[rows].copy(), start=self.time_of(rows.start))
        return replace(part, flags=tuple(f for f in self.flags if f.start < part.end and part.start < f.end))


def noiseless(source: str) -> str:
    """The message that refuses `source` for holding a simulated signal without any noise."""
    return (
        f"{source} holds a signal without noise, which the checks cannot judge;"
        " add noise to it, or simulate it with injection= and injection.noise=false"
    )


def distinct(strains: Iterable[Strain]) -> list[Strain]:
    """The strains as a list. Raises `InputError` if two are from the same detector."""
    found: dict[str, Strain] = {}
    for strain in strains:
        if other := found.get(strain.detector):
            raise InputError(f"{strain.detector} is given twice: by {other.source} and by {strain.source}")
        found[strain.detector] = strain
    return list(found.values())


def require_covered(gps: float, start: float, end: float, source: str) -> None:
    """Raise `InputError` unless a series includes the time of the event.

    Args:
        gps: The GPS time of the event.
        start: The GPS time at which the series starts.
        end: The GPS time at which it ends.
        source: What the message calls the series.
    """
    require(
        start <= gps <= end, f"{source} covers GPS {start:.1f} to {end:.1f}, which does not include gps={gps}"
    )


def rows_near(gps: float, reach: float, start: float, spacing: float) -> slice:
    """The slice of a series that lies near a GPS time. It may reach beyond the end of the series.

    Args:
        gps: The GPS time in the middle of the slice.
        reach: The seconds to take on each side of it.
        start: The GPS time of the series' first sample.
        spacing: The seconds between its samples.
    """
    return slice(*(max(round((time - start) / spacing), 0) for time in (gps - reach, gps + reach)))


def detector_of(name: str, source: str, given: str | None) -> str:
    """Decide which detector a series is from.

    Args:
        name: The series' own name, which is used if no detector is given.
        source: The path of its file, whose name is the last resort.
        given: The detector that the user named, if any.

    Raises:
        InputError: If none of them names a detector, or if `given` contradicts `name`.
    """
    recorded = detector_in(name)
    require(
        not (given and recorded and given != recorded),
        f"{source} holds {recorded}, not {given}; detectors= follows the order of strain=",
    )
    detector = given or recorded or detector_in(Path(source).name)
    require(detector, f"{source} does not say which detector it is from; use detectors=[H1,L1]")
    return str(detector)


def detector_in(text: str) -> str | None:
    """The detector that a text mentions, or `None` if it mentions none or several.

    >>> detector_in("L-L1_LOSC_4_V1-1167559920-32.hdf5"), detector_in("event_h1.txt"), detector_in("H1_L1")
    ('L1', 'H1', None)
    """
    prefixes = "|".join([*SITES, "E[123]"])  # and the three of the Einstein Telescope
    found = re.findall(rf"(?<![A-Z0-9])(?:{prefixes})(?![A-Z0-9])", re.sub(r"OSC_\w+", "", text.upper()))
    return found[0] if len(set(found)) == 1 else None
