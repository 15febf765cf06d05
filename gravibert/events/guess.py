"""The network's samples for a segment, before any check. `predict` hands them on, and FLEX starts there."""

import time
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gravibert.data.lvk.window import DURATION, FREQUENCIES, RATE, window_of
from gravibert.data.segment import ROLL_OFF
from gravibert.events.location import SAMPLES_FILTERED
from gravibert.events.search import Span, gps_of
from gravibert.likelihood.aligned import Segment
from gravibert.trained.amortised import Amortised, named


@dataclass(frozen=True)
class Guess:
    """What the network says of a segment.

    Attributes:
        samples: Its posterior samples, under bilby's names.
        too_few: Whether so many fell outside its prior that there are fewer than were asked for.
        snr: The network SNR that its own matched filters observe.
        span: The merger times that its prior allows, in seconds from the segment's `gps`.
        seconds: The time that the samples took.
    """

    samples: pd.DataFrame
    too_few: bool
    snr: float
    span: Span
    seconds: float


def guess_posterior(segment: Segment, network: Amortised, count: int, seed: int, late: float = 0) -> Guess:
    """Sample the network's posterior.

    Args:
        count: The samples that are wanted. At least as many are drawn as the checks need.
        late: The seconds from the segment's `gps` to the time on which the window is centred.
    """
    began, wanted = time.perf_counter(), max(count, SAMPLES_FILTERED)
    moved = _moved(segment, round(late * RATE)) if late else segment
    draws, snr = network.sample(window_of(moved), wanted, seed)
    samples = named(draws, origin=gps_of(moved))
    first, last = network.domain.bounds["geocent_time"]
    return Guess(
        samples, len(samples) < wanted, snr, (first + late, last + late), time.perf_counter() - began
    )


def _moved(segment: Segment, steps: int) -> Segment:
    """The segment as if it began `steps` of the network's samples later.

    The network measures the noise after the merger, so that part must not fade or be empty. From the time at
    which the segment's Tukey window rolls off, the data of one second earlier are therefore repeated.
    """
    white = np.zeros((len(segment.detectors), len(FREQUENCIES)), complex)
    white[:, segment.bins] = segment.strain * segment.whitening
    samples = np.arange(DURATION * RATE) + steps
    samples[samples >= (DURATION - ROLL_OFF) * RATE] -= RATE
    strain = np.fft.rfft(np.fft.irfft(white)[:, samples])[:, segment.bins] / segment.whitening
    return replace(segment, strain=strain * segment.heard, start_time=segment.start_time + steps / RATE)
