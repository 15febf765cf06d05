"""Finds the signal in time, so that a `gps` that is a little off does no harm."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gravibert.data.segment import AFTER_MERGER, ROLL_OFF, lightest_in
from gravibert.errors import InputError
from gravibert.events.priors.defaults import TIME_WINDOW
from gravibert.events.search import Fit, Search, Span, gps_of, merger_of
from gravibert.likelihood.aligned import Segment
from gravibert.physics.conversions import chirp_time
from gravibert.physics.detectors import EARTH_RADIUS_SECONDS
from gravibert.physics.psd import IGNORED

REACH = 0.65
"""A signal is followed this many seconds from `gps`."""
WINDOW = -TIME_WINDOW, TIME_WINDOW

_SEARCHED = -REACH, AFTER_MERGER - ROLL_OFF  # a later merger leaves its inspiral near `gps`
_CENTRED = 0.06
_LOUDER = 8.0  # in SNR squared, as is the next
_CLEAR = 7.0**2
_UNRECORDED = 0.02  # the share of a chirp's SNR squared that may lie before the segment


@dataclass(frozen=True)
class Trigger:
    """The best fit to a segment, and the waveforms that it took to find it."""

    fit: Fit
    waveforms: int


def arrivals_in(window: Span) -> Span:
    """When a detector can see a merger that reaches the geocentre within `window`."""
    return window[0] - EARTH_RADIUS_SECONDS, window[1] + EARTH_RADIUS_SECONDS


def find_trigger(segment: Segment, approximant: str, window: Span = WINDOW) -> Trigger:
    """The best fit within `window`, unless a louder one outside it is all that there is to see."""
    search = Search(segment, approximant)
    arrivals = arrivals_in(window)
    fit = loudest = search.best_in_bank(_SEARCHED)
    if not arrivals[0] <= loudest.time <= arrivals[1]:
        fit = search.best_in_bank(arrivals)
        rest = Search(replace(segment, strain=segment.strain - loudest.signal), approximant)
        left = rest.best_of(pd.DataFrame([fit.source]), arrivals).power
        if loudest.power > max(fit.power + _LOUDER, _CLEAR) and left < max(0.7 * fit.power, _CLEAR):
            fit = loudest
        elif abs(loudest.time - fit.time) < _CENTRED:  # one signal, astride the window's edge
            fit = max(fit, loudest, key=lambda each: each.power)
    return Trigger(fit, search.waveforms)


def lies_elsewhere(fit: Fit) -> bool:
    """Whether the analysis should move to the fit's time."""
    return _CENTRED < abs(fit.time) <= REACH and fit.power > _CLEAR


def centring(time: float, offset: float) -> str:
    """The note on an analysis that has moved to a GPS time."""
    return f"the signal lies {offset:+.2f} s from gps, so the analysis is centred on {time:.2f}"


def followed(segment: Segment, fit: Fit) -> Segment:
    """For a signal that `lies_elsewhere` in a segment that cannot be cut again."""
    return recorded_part(
        replace(segment, notes=(*segment.notes, centring(gps_of(segment) + fit.time, fit.time))), fit
    )


def centred(cut: Callable[[float], Segment], gps: float, approximant: str) -> tuple[float, Segment, Trigger]:
    """The time of the signal near `gps`, the segment for that time, and the best fit to it.

    Args:
        cut: Makes the segment of recorded strain for a GPS time.
    """
    segment = cut(gps)
    trigger = find_trigger(segment, approximant)
    if lies_elsewhere(trigger.fit):
        found = round(gps + trigger.fit.time, 2)
        with suppress(InputError):  # the data end there, so only the prior on time will move
            moved = cut(found)
            gps, segment = found, replace(moved, notes=(*moved.notes, centring(found, found - gps)))
            search = Search(segment, approximant)
            fit = search.refined(search.best_of(pd.DataFrame([trigger.fit.source]), WINDOW))
            trigger = Trigger(fit, trigger.waveforms + search.waveforms)
    return gps, recorded_part(segment, trigger.fit), trigger


def recorded_part(segment: Segment, fit: Fit) -> Segment:
    """Without the frequencies that a long chirp had passed when the segment began, if they matter."""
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
