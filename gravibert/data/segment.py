"""From strain series to the likelihood's segment: cut, window, transform, and estimate the noise."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal

from gravibert.data.strain import Strain, detector_in, distinct
from gravibert.errors import InputError, require
from gravibert.physics.curves import Curve, find_curve, read_curve
from gravibert.physics.likelihood import Segment
from gravibert.physics.templates import chirp_time

AFTER_MERGER = 2.0
ROLL_OFF = 0.2
FEWEST_STRETCHES = 7
USABLE_BAND = 0.45
"""Of the sample rate. Above this, anti-aliasing filters have begun to cut the signal."""

_LONGEST = 32
_PSD_TOLERANCE = 2.0


@dataclass(frozen=True)
class Layout:
    """Which data are analysed: `duration` seconds that end two seconds after `gps`, in a band."""

    gps: float
    duration: int = 4
    minimum_frequency: float = 20.0
    maximum_frequency: float = 512.0

    @property
    def start(self) -> float:
        return self.gps + AFTER_MERGER - self.duration

    @property
    def bins(self) -> np.ndarray:
        return np.arange(
            math.ceil(self.minimum_frequency * self.duration), int(self.maximum_frequency * self.duration) + 1
        )

    @property
    def frequencies(self) -> np.ndarray:
        return self.bins / self.duration

    def within(self, *strains: Strain) -> "Layout":
        """With the band cut to what these series can hold."""
        slowest = min(strains, key=lambda strain: strain.rate)
        usable = int(USABLE_BAND * slowest.rate)
        require(usable >= 2 * self.minimum_frequency, f"{slowest.source} is sampled too slowly for this band")
        return replace(self, maximum_frequency=min(self.maximum_frequency, usable))


def duration_for(chirp_mass: float, minimum_frequency: float) -> int:
    """The power of two, from 4 s, that holds such a binary's whole chirp.

    >>> duration_for(15, 20), duration_for(10, 20)
    (4, 8)
    """
    duration = max(4, 2 ** math.ceil(math.log2(chirp_time(chirp_mass, minimum_frequency) + 1)))
    require(
        duration <= _LONGEST,
        f"a chirp mass of {chirp_mass:g} lasts over {_LONGEST} s from {minimum_frequency:g} Hz;"
        " raise it in the prior, or raise minimum_frequency",
    )
    return duration


def recorded_segment(strains: Sequence[Strain], curves: Sequence[Curve], layout: Layout) -> Segment:
    """`make_segment` in the band that the strain holds, with a curve for each series or for none."""
    named = [detector_in(curve.path.name) for curve in curves]
    recorded = [strain.detector for strain in strains]
    require(
        named == recorded or set(named) != set(recorded),
        f"psd= is for {named}, by its file names, but must follow the order of strain=, {recorded}",
    )
    return make_segment(strains, curves or [None] * len(strains), layout.within(*strains))


def segment_of(
    strain: Mapping[str, Any] | Sequence[Any], gps: float, psd: Sequence[str | Path] = ()
) -> Segment:
    """From series in memory, conditioned just as files are."""
    require(
        isinstance(strain, Mapping | list | tuple) and len(strain), "strain must be a list or dict of series"
    )
    require(len(psd) in (0, len(strain)), "psd needs one entry for each series")
    given = strain.items() if isinstance(strain, Mapping) else [(None, series) for series in strain]
    strains = distinct(
        Strain.from_series(series, f"series {key or index}", key).around(gps)
        for index, (key, series) in enumerate(given)
    )
    curves = [read_curve(find_curve(str(name))) for name in psd]
    return recorded_segment(strains, curves, Layout(gps)).most_sensitive_first()


def make_segment(strains: Sequence[Strain], curves: Sequence[Curve | None], layout: Layout) -> Segment:
    """Each series is transformed at its own rate, so none is resampled. With no curve, it gives the PSD."""
    start = strains[0].time_of(strains[0].index_of(layout.start))
    spectra, densities = [], []
    for strain, curve in zip(strains, curves, strict=True):
        first = _locate(strain, layout)
        values = strain.values if curve is None else _highpassed(strain, first, layout)
        spectrum = _spectrum(values[first : first + layout.duration * strain.rate], layout)
        spectra.append(spectrum * np.exp(-2j * np.pi * layout.frequencies * (strain.time_of(first) - start)))
        densities.append(
            _estimate_psd(strain, first, layout)
            if curve is None
            else _given_psd(curve, spectrum, strain, layout)
        )
    return Segment(
        tuple(s.detector for s in strains), layout.frequencies, np.array(spectra), np.array(densities), start
    )


def _locate(strain: Strain, layout: Layout) -> int:
    """The index of the segment's first sample."""
    first, size = strain.index_of(layout.start), layout.duration * strain.rate
    require(
        0 <= first <= len(strain.values) - size,
        f"{strain.source} covers GPS {strain.start:.1f} to {strain.end:.1f}, but gps={layout.gps}"
        f" needs {layout.start:.1f} to {layout.start + layout.duration:.1f}",
    )
    if len(gap := first + np.flatnonzero(strain.missing[first : first + size])):
        times = f"from GPS {strain.time_of(gap[0]):.3f} to {strain.time_of(gap[-1] + 1):.3f}"
        raise InputError(f"{strain.source} has a gap (NaN or zeros) {times}, inside the analysed segment")
    return first


def _window(size: int, layout: Layout) -> np.ndarray:
    return signal.windows.tukey(size, 2 * ROLL_OFF / layout.duration)


def _spectrum(values: np.ndarray, layout: Layout) -> np.ndarray:
    return np.fft.rfft(values * _window(len(values), layout))[layout.bins] * layout.duration / len(values)


def _periodogram(spectrum: np.ndarray, layout: Layout) -> np.ndarray:
    """The window's mean square is `1 - 5/8` of the share that it tapers."""
    return 2 * np.abs(spectrum) ** 2 / (layout.duration - 5 / 4 * ROLL_OFF)


def _estimate_psd(strain: Strain, segment_start: int, layout: Layout) -> np.ndarray:
    """The median over half-overlapping stretches that are clear of the segment and of gaps."""
    size, missing = layout.duration * strain.rate, strain.missing
    starts = [s for s in range(0, len(strain.values) - size + 1, size // 2) if abs(s - segment_start) >= size]
    clean = [s for s in starts if not missing[s : s + size].any()]
    require(
        len(clean) >= FEWEST_STRETCHES,
        f"{strain.source} has too little data around the event to estimate a PSD ({len(clean)} clean"
        f" stretches of {layout.duration} s, of {FEWEST_STRETCHES} needed); give a longer file, or psd=",
    )
    if len(clean) < len(starts):
        warnings.warn(f"{strain.source} has gaps, which its PSD leaves out", stacklevel=1)
    periodograms = [_periodogram(_spectrum(strain.values[s : s + size], layout), layout) for s in clean]
    median_of_exponentials = np.median(np.cumsum(1 / np.arange(len(clean), 0, -1)))
    return np.median(periodograms, axis=0) / median_of_exponentials


def _highpassed(strain: Strain, first: int, layout: Layout) -> np.ndarray:
    """An estimated PSD includes what the window leaks from below the band; a given one does not."""
    edges = np.concatenate([[-1], np.flatnonzero(strain.missing), [len(strain.values)]])
    clean = slice(edges[edges < first][-1] + 1, edges[edges > first][0])
    sections = signal.butter(8, 0.65 * layout.minimum_frequency, "highpass", fs=strain.rate, output="sos")
    values = strain.values.copy()
    values[clean] = signal.sosfiltfilt(sections, values[clean])
    return values


def _given_psd(curve: Curve, spectrum: np.ndarray, strain: Strain, layout: Layout) -> np.ndarray:
    psd = curve.at(layout.frequencies) ** 2
    ratio = np.median(_periodogram(spectrum, layout) / psd) / np.log(2)
    require(
        1 / _PSD_TOLERANCE < ratio < _PSD_TOLERANCE,
        f"{strain.source} has {ratio:.2g} times the noise power of {curve.path};"
        " psd= follows the order of strain=",
    )
    return psd
