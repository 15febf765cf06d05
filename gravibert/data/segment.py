"""Turns strain series into the likelihood's `Segment`: cuts, windows, transforms and estimates noise."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

from gravibert.data.strain.filtering import Filtering, Outcome, filtering_of, spans_an_octave
from gravibert.data.strain.series import Strain, detector_in, distinct, noiseless
from gravibert.data.strain.stretches import stretches_of
from gravibert.errors import InputError, require
from gravibert.findings import Finding
from gravibert.likelihood.aligned import Segment
from gravibert.physics.conversions import chirp_time
from gravibert.physics.curves import Curve, load_curve
from gravibert.physics.psd import IGNORED, estimate_psd

#: The seconds from the event's GPS time to the end of the segment.
AFTER_MERGER = 2.0
#: The seconds over which the Tukey window rises at the segment's start, and falls at its end.
ROLL_OFF = 0.2
#: The least data outside the segment from which a PSD is estimated, in lengths of the segment.
FEWEST_STRETCHES = 2
#: The highest frequency that is analysed, as a fraction of the sample rate. Above it, anti-aliasing filters
#: have begun to cut the signal.
USABLE_BAND = 0.45

# The longest segment, in seconds.
_LONGEST = 32
# Overlapping stretches weight the data unevenly, so the data count for only this fraction of their length.
_OVERLAP_EFFICIENCY = 0.9


@dataclass(frozen=True)
class Layout:
    """The stretch of time and the band of frequencies that are analysed.

    Attributes:
        gps: The GPS time of the event. The segment ends `AFTER_MERGER` seconds later.
        duration: The length of the segment in seconds.
        minimum_frequency: The lower end of the band in Hz.
        maximum_frequency: The upper end of the band in Hz, which is included.
    """

    gps: float
    duration: int = 4
    minimum_frequency: float = 20.0
    maximum_frequency: float = 512.0

    @property
    def start(self) -> float:
        """The GPS time at which the segment starts."""
        return self.gps + AFTER_MERGER - self.duration

    @property
    def bins(self) -> np.ndarray:
        """The indices of the band's frequencies in the segment's whole spectrum."""
        return np.arange(
            math.ceil(self.minimum_frequency * self.duration), int(self.maximum_frequency * self.duration) + 1
        )

    @property
    def frequencies(self) -> np.ndarray:
        """The frequencies of the band in Hz, which lie `1 / duration` apart."""
        return self.bins / self.duration

    def within(self, *strains: Strain) -> "Layout":
        """This layout, with its band ending no higher than `USABLE_BAND` of the slowest series' rate.

        Raises:
            InputError: If that sample rate allows less than an octave above `minimum_frequency`.
        """
        slowest = min(strains, key=lambda strain: strain.rate)
        usable = int(USABLE_BAND * slowest.rate)
        require(usable >= 2 * self.minimum_frequency, f"{slowest.source} is sampled too slowly for this band")
        return replace(self, maximum_frequency=min(self.maximum_frequency, usable))


def duration_for(chirp_mass: float, minimum_frequency: float) -> int:
    """The length of segment that a binary needs: the next power of two above its chirp time plus 1 s.

    The length is at least 4 s. If it would be over 32 s, `InputError` is raised.

    Args:
        chirp_mass: The binary's chirp mass, in solar masses in the detector frame.
        minimum_frequency: The frequency in Hz from which the leading-order `chirp_time` is counted.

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


def lightest_in(duration: float, minimum_frequency: float) -> float:
    """The lowest chirp mass, in solar masses, for which `duration_for` asks for no more than `duration`.

    Args:
        duration: The length of the segment in seconds.
        minimum_frequency: The lower end of the band in Hz.

    >>> round(lightest_in(4, 20), 1)
    13.1
    """
    return (chirp_time(1.0, minimum_frequency) / (duration - 1)) ** 0.6


def recorded_segment(
    strains: Sequence[Strain], curves: Sequence[Curve], layout: Layout, overrule: Collection[str] = ()
) -> Segment:
    """Check that the curves belong to the series, and call `make_segment` in the band that they can hold.

    Args:
        strains: One series for each detector.
        curves: A noise curve for each series, in the same order, or none at all to have the PSDs estimated.
        layout: The time and band to analyse. The band is cut by `Layout.within`.
        overrule: The names of the checks that the user overrules.
    """
    named = [detector_in(curve.column or "") or detector_in(curve.path.name) for curve in curves]
    recorded = [strain.detector for strain in strains]
    require_one_each(curves, recorded)
    require(
        named == recorded or set(named) != set(recorded),
        f"psd= is for {named}, by its file names, but must follow the order of strain=, {recorded}",
    )
    return make_segment(strains, curves or [None] * len(strains), layout.within(*strains), overrule)


def require_one_each(curves: Sequence[Curve], detectors: Sequence[str]) -> None:
    """Raise `InputError` unless there is one curve for each detector, or no curve at all."""
    require(
        len(curves) in (0, len(detectors)),
        f"psd needs one entry for each of the {len(detectors)} detectors, not {len(curves)}",
    )


def segment_of(
    strain: Mapping[str, Any] | Sequence[Any], gps: float, psd: Sequence[str | Path] = ()
) -> Segment:
    """Make a segment from series in memory, which are conditioned just as those from files are.

    Args:
        strain: A `TimeSeries` of gwpy or pycbc for each detector. Give a dict by detector, or a list if the
            series' names say which detector they are from.
        gps: The GPS time of the event.
        psd: The name or path of a noise curve for each series. Without any, the PSDs are estimated from the
            strain.

    Returns:
        The segment of the default `Layout`, with the most sensitive detector first.
    """
    return recorded_segment(strains_of(strain, gps), load_curves(psd), Layout(gps)).most_sensitive_first()


def load_curves(names: Sequence[str | Path]) -> list[Curve]:
    """Read noise curves by their names or paths, with `load_curve`. A single name counts as a list of one."""
    return [load_curve(str(name)) for name in ([names] if isinstance(names, str | Path) else names)]


def strains_of(strain: Mapping[str, Any] | Sequence[Any], gps: float) -> list[Strain]:
    """Check series in memory, and keep the data within `REACH` seconds of the event.

    Args:
        strain: The `TimeSeries` of gwpy or pycbc, in a dict by detector or in a list.
        gps: The GPS time of the event, which each series must include.
    """
    require(
        isinstance(strain, Mapping | list | tuple) and len(strain), "strain must be a list or dict of series"
    )
    given = strain.items() if isinstance(strain, Mapping) else [(None, series) for series in strain]
    return distinct(
        Strain.from_series(series, f"series {key or index}", key).around(gps)
        for index, (key, series) in enumerate(given)
    )


def make_segment(
    strains: Sequence[Strain], curves: Sequence[Curve | None], layout: Layout, overrule: Collection[str] = ()
) -> Segment:
    """Cut the segment from each series, transform it, and give it a PSD.

    Each series is transformed at its own sample rate, so none is resampled. Strain that has been filtered is
    used only in the band that the filter left untouched.

    Args:
        strains: One series for each detector.
        curves: For each series, its noise curve, or `None` to estimate its PSD from the data outside the
            segment.
        layout: The time and band to analyse.
        overrule: The names of the checks that the user overrules. Only `filter` matters here, as
            `Filtering.outcome` describes.

    Returns:
        The segment. The checks that the strain failed are among its `findings`, and are not raised.
    """
    start = strains[0].time_of(strains[0].index_of(layout.start))
    filters = [_filtering(strain, curve, layout) for strain, curve in zip(strains, curves, strict=True)]
    rows = [
        _one(strain, curve, layout, start, filtering.outcome(filters, "filter" in overrule))
        for strain, curve, filtering in zip(strains, curves, filters, strict=True)
    ]
    return Segment(
        tuple(strain.detector for strain in strains),
        layout.frequencies,
        np.concatenate([row.strain for row in rows]),
        np.concatenate([row.psd for row in rows]),
        start,
        {strain.detector: curve.name for strain, curve in zip(strains, curves, strict=True) if curve},
        tuple(finding for row in rows for finding in row.findings),
        tuple(note for row in rows for note in row.notes),
    )


def curve_psd(curve: Curve, frequencies: np.ndarray) -> np.ndarray:
    """A curve's PSD at increasing frequencies in Hz. It is `IGNORED` outside the curve's band.

    Raises:
        InputError: If the frequencies inside the curve's band span less than an octave.
    """
    low, high = curve.band
    inside = (low <= frequencies) & (frequencies <= high)
    require(
        spans_an_octave(frequencies[inside]),
        f"{curve.path} covers {low:g}-{high:g} Hz, but {frequencies[0]:g}-{frequencies[-1]:g} Hz is needed",
    )
    psd = np.full(len(frequencies), IGNORED)
    psd[inside] = curve.at(frequencies[inside]) ** 2
    return psd


def curve_notes(curve: Curve, detector: str, layout: Layout) -> list[str]:
    """A note for the user if a curve ends more than 1 Hz inside the analysed band, or else an empty list.

    Args:
        curve: The noise curve.
        detector: The name of the detector that it is for.
        layout: The band that is analysed.
    """
    low, high = curve.band
    if low <= layout.minimum_frequency + 1 and high >= layout.maximum_frequency - 1:
        return []
    return [f"{curve.name} covers only {low:g} to {high:g} Hz, so the rest of {detector}'s band is left out"]


def _filtering(strain: Strain, curve: Curve | None, layout: Layout) -> Filtering:
    rows = _locate(strain, layout)
    run = next(run for run in _runs(~strain.missing) if run.start <= rows.start < run.stop)
    return filtering_of(strain, run, rows, layout.frequencies, USABLE_BAND * strain.rate, curve is not None)


def _one(strain: Strain, curve: Curve | None, layout: Layout, start: float, filtered: Outcome) -> Segment:
    """The segment of one detector."""
    rows, frequencies = _locate(strain, layout), layout.frequencies
    findings, notes = _flagged(strain, layout)
    spared, findings, notes = filtered.band, findings + filtered.findings, notes + filtered.notes
    values = _highpassed(strain, layout)
    spectrum = spectrum_of(replace(strain, values=values), layout, start)
    psd = np.full(len(frequencies), IGNORED)
    if curve:
        psd[spared] = curve_psd(curve, frequencies[spared])
        notes += curve_notes(curve, strain.detector, layout)
    else:
        periodograms, independent = _off_source(strain, values, rows, layout)
        span = slice(spared.argmax(), len(spared) - spared[::-1].argmax())
        psd[span] = estimate_psd(frequencies[span], periodograms[:, span], independent)
        psd[~spared] = IGNORED
    detectors = (strain.detector,)
    return Segment(
        detectors, frequencies, spectrum[None], psd[None], start, {}, tuple(findings), tuple(notes)
    )


def spectrum_of(strain: Strain, layout: Layout, start: float) -> np.ndarray:
    """The Fourier transform of the segment's samples under a Tukey window, in 1/Hz and inside the band.

    Args:
        strain: A series that covers the segment.
        layout: The time and band to analyse.
        start: The GPS time to which the phases refer. It lets series whose samples fall at different times
            share one origin.
    """
    first = strain.index_of(layout.start)
    spectrum = _spectrum(strain.values[first : first + layout.duration * strain.rate], layout)
    return spectrum * np.exp(-2j * np.pi * layout.frequencies * (strain.time_of(first) - start))


def _locate(strain: Strain, layout: Layout) -> slice:
    """The slice of the series that the segment takes. It must lie inside the series and have no gap."""
    first, size = strain.index_of(layout.start), layout.duration * strain.rate
    require(
        0 <= first <= len(strain.values) - size,
        f"{strain.source} covers GPS {strain.start:.1f} to {strain.end:.1f}, but gps={layout.gps}"
        f" needs {layout.start:.1f} to {layout.start + layout.duration:.1f}",
    )
    if len(gap := first + np.flatnonzero(strain.missing[first : first + size])):
        times = f"from GPS {strain.time_of(gap[0]):.3f} to {strain.time_of(gap[-1] + 1):.3f}"
        require(strain.values[[0, -1]].any() or strain.missing.mean() < 0.5, noiseless(strain.source))
        raise InputError(f"{strain.source} has a gap (NaN or zeros) {times}, inside the analysed segment")
    return slice(first, first + size)


def _flagged(strain: Strain, layout: Layout) -> tuple[list[Finding], list[str]]:
    """The findings and notes that the file's masks give for the segment.

    Failing only CAT2 or CAT3 gives a note and not a finding, because the LVK analyses such data too.
    """
    findings, notes = [], []
    for flag in strain.flags:
        if flag.start < layout.start + layout.duration and layout.start < flag.end:
            text = f"{strain.detector}'s mask {flag.name} fails from GPS {flag.start:.0f} to {flag.end:.0f}"
            if flag.kind == "injection":
                findings.append(Finding("hardware_injection", f"the data hold a hardware injection: {text}"))
            elif flag.kind == "unusable":
                findings.append(Finding("quality", f"the data are marked as unusable: {text}"))
            else:
                notes.append(text)
    return findings, notes


def _off_source(strain: Strain, values: np.ndarray, rows: slice, layout: Layout) -> tuple[np.ndarray, float]:
    """Periodograms of the clean data outside the segment, and the effective number of independent ones."""
    clean, size = ~(strain.missing | strain.vetoed), rows.stop - rows.start
    clean[rows] = False
    runs = [run for run in _runs(clean) if run.stop - run.start >= size]
    independent = sum(run.stop - run.start for run in runs) / size
    require(
        independent >= FEWEST_STRETCHES - 0.01,
        f"{strain.source} has too little data around the event to estimate a PSD"
        f" ({independent * layout.duration:.0f} clean seconds outside the segment, in pieces of"
        f" {layout.duration} s or more, of {FEWEST_STRETCHES * layout.duration} needed);"
        " give a longer file, or psd=",
    )
    starts = np.concatenate(
        [
            np.linspace(run.start, run.stop - size, math.ceil(2 * (run.stop - run.start) / size) - 1)
            for run in runs
        ]
    )
    spectra = _spectrum(sliding_window_view(values, size)[starts.astype(int)], layout)
    # This is the mean square of the Tukey window.
    mean_square = 1 - 5 / 4 * ROLL_OFF / layout.duration
    return 2 * np.abs(spectra) ** 2 / (layout.duration * mean_square), independent * _OVERLAP_EFFICIENCY


def _highpassed(strain: Strain, layout: Layout) -> np.ndarray:
    """The samples without the loud noise below the band, which the window would otherwise leak into it."""
    sections = signal.butter(8, 0.65 * layout.minimum_frequency, "highpass", fs=strain.rate, output="sos")
    values = strain.values.copy()
    for run in _runs(~strain.missing):
        if run.stop - run.start >= layout.duration * strain.rate:
            values[run] = signal.sosfiltfilt(sections, values[run], padlen=strain.rate)
    return values


def _spectrum(values: np.ndarray, layout: Layout) -> np.ndarray:
    size = values.shape[-1]
    window = signal.windows.tukey(size, 2 * ROLL_OFF / layout.duration)
    return np.fft.rfft(values * window)[..., layout.bins] * layout.duration / size


def _runs(chosen: np.ndarray) -> list[slice]:
    """A slice for each unbroken stretch in which `chosen` is true."""
    return [slice(*pair) for pair in stretches_of(chosen).tolist()]
