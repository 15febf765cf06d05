"""Finds the signal in time, so that a `gps` that is a little off does no harm."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gravibert.data.segment import AFTER_MERGER, ROLL_OFF, lightest_in
from gravibert.errors import InputError
from gravibert.events.search import Fit, Search, Span, gps_of, merger_of
from gravibert.likelihood.aligned import Segment
from gravibert.physics.conversions import chirp_time
from gravibert.physics.detectors import EARTH_RADIUS_SECONDS
from gravibert.physics.psd import IGNORED

MAX_OFFSET = 0.65
"""A signal is followed up to this many seconds from `gps`."""
SAMPLES_FILTERED = 192
"""`best_sample` filters this many of a posterior's samples against the data."""

# The search runs to the segment's end, since the inspiral of a later merger would lie near `gps`.
_SEARCHED = -MAX_OFFSET, AFTER_MERGER - ROLL_OFF
_CENTRED = 0.06  # a signal within this many seconds of `gps` is analysed where it is
_LOUDER = 8.0  # the SNR squared by which a fit outside the allowed times must beat the best one inside
_CLEAR = 7.0**2  # the SNR squared from which a fit is taken for more than noise
_UNRECORDED = 0.02  # the share of a chirp's SNR squared that may lie before the segment


@dataclass(frozen=True)
class Candidate:
    """The result of the search: the best `fit` to a segment, and the number of `waveforms` that it took."""

    fit: Fit
    waveforms: int


def arrivals_in(span: Span) -> Span:
    """When a detector can see a merger that reaches the geocentre within `span`."""
    return span[0] - EARTH_RADIUS_SECONDS, span[1] + EARTH_RADIUS_SECONDS


def find_candidate(segment: Segment, approximant: str, span: Span) -> Candidate:
    """Search the segment for a merger that reaches the geocentre within `span`, in seconds from `gps`.

    A louder fit outside `span` is taken instead if the best one inside mostly vanishes once the louder is
    subtracted. The one inside was then only a part of the same signal.
    """
    search = Search(segment, approximant)
    arrivals = arrivals_in(span)
    fit = loudest = search.best_in_bank(_SEARCHED)
    if not arrivals[0] <= loudest.time <= arrivals[1]:
        fit = search.best_in_bank(arrivals)
        rest = Search(replace(segment, strain=segment.strain - loudest.signal), approximant)
        left = rest.best_of(pd.DataFrame([fit.source]), arrivals).power
        if loudest.power > max(fit.power + _LOUDER, _CLEAR) and left < max(0.7 * fit.power, _CLEAR):
            fit = loudest
        elif abs(loudest.time - fit.time) < _CENTRED:  # one signal, astride the span's edge
            fit = max(fit, loudest, key=lambda each: each.power)
    return Candidate(fit, search.waveforms)


def best_sample(search: Search, samples: pd.DataFrame, span: Span) -> Fit:
    """The best fit among the masses and spins of the first samples, for a merger within `span`."""
    return search.best_of(samples[:SAMPLES_FILTERED], arrivals_in(span))


def lies_elsewhere(fit: Fit) -> bool:
    """Whether the analysis should move to the fit's time."""
    return _CENTRED < abs(fit.time) <= MAX_OFFSET and fit.power > _CLEAR


def _centring(time: float, offset: float) -> str:
    """The note on an analysis that has moved to a GPS time."""
    return f"the signal lies {offset:+.2f} s from gps, so the analysis is centred on {time:.2f}"


def followed(segment: Segment, fit: Fit) -> Segment:
    """The segment with a note that the analysis has moved to the fit's time.

    This is for a signal that `lies_elsewhere` in a segment that cannot be cut again. Its band may shrink.
    """
    note = _centring(gps_of(segment) + fit.time, fit.time)
    return _recorded_part(replace(segment, notes=(*segment.notes, note)), fit)


def centred(
    cut: Callable[[float], Segment], gps: float, approximant: str, span: Span
) -> tuple[float, Segment, Candidate]:
    """Search recorded strain near `gps`, and cut it again if the signal `lies_elsewhere`.

    Args:
        cut: Makes the segment for a GPS time.
        gps: The time that the user gave.
        approximant: The waveform model of the search.
        span: The merger times that the prior allows, in seconds from the time that is analysed.

    Returns:
        The GPS time to analyse, the segment for that time, and the result of the search in it.
    """
    segment = cut(gps)
    candidate = find_candidate(segment, approximant, span)
    if lies_elsewhere(candidate.fit):
        found = round(gps + candidate.fit.time, 2)
        with suppress(InputError):  # the data end there, so only the prior on time will move
            moved = cut(found)
            gps, segment = found, replace(moved, notes=(*moved.notes, _centring(found, found - gps)))
            search = Search(segment, approximant)
            fit = search.refined(search.best_of(pd.DataFrame([candidate.fit.source]), span))
            candidate = Candidate(fit, candidate.waveforms + search.waveforms)
    return gps, _recorded_part(segment, candidate.fit), candidate


def _recorded_part(segment: Segment, fit: Fit) -> Segment:
    """The segment without the frequencies that a long chirp had passed before it began, if they matter."""
    lightest = lightest_in(segment.duration, segment.frequencies[0])
    available = merger_of(segment) + fit.time - ROLL_OFF
    early = chirp_time(np.maximum(fit.source["chirp_mass"], lightest), segment.frequencies) > available
    power = segment.weights.sum(axis=0) * np.abs(fit.shape) ** 2
    if fit.power < _CLEAR or power[early].sum() <= _UNRECORDED * power.sum():
        return segment
    note = (
        f"the chirp passed {segment.frequencies[early][-1]:.0f} Hz before the segment began, so the band"
        " starts there; a longer duration would use all of it"
    )
    return replace(segment, psd=np.where(early, IGNORED, segment.psd), notes=(*segment.notes, note))
