"""From a segment of data to the network's posterior, or to the reason why there is none."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from gravibert.data.lvk.window import DURATION, FREQUENCIES, RATE, unsuited, window_of
from gravibert.data.segment import ROLL_OFF
from gravibert.errors import InputError, require
from gravibert.events.checks.agreement import CHECKED, best_sample, network_misses, outside
from gravibert.events.checks.verdict import Examination, Verdict
from gravibert.events.edges import WIDEN, surveyed_edges
from gravibert.events.location import WINDOW, Trigger, find_trigger, followed, lies_elsewhere
from gravibert.events.priors.defaults import default_priors
from gravibert.events.search import Fit, Search, gps_of
from gravibert.findings import Finding
from gravibert.likelihood.aligned import Segment
from gravibert.trained.amortised import SHIPPED, Amortised, named
from gravibert.trained.checkpoint import read_checkpoint

_OUTSIDE = 2 / 3
"""The network cannot widen its prior. With this share of the posterior beyond a bound, it gives no answer."""


@dataclass(frozen=True)
class Prediction:
    """Where there is a `reason` against an answer, there are no `samples`."""

    samples: pd.DataFrame | None
    verdict: Verdict
    fit: Fit  # of the search, which owes nothing to the network
    snr: float  # as the network observes it
    seconds: float  # from the segment to the samples, without the checks

    @property
    def reason(self) -> str | None:
        return self.verdict.reason

    @property
    def notes(self) -> list[str]:
        return self.verdict.notes

    @property
    def overruled(self) -> list[Finding]:
        return self.verdict.overruled


class Guess:
    """The network's samples for a signal that lies `late` seconds from `gps`, before any check."""

    def __init__(self, segment: Segment, network: Amortised, count: int, seed: int, late: float = 0) -> None:
        began, self._wanted, self._trained = time.perf_counter(), max(count, CHECKED), network.observing
        moved = _moved(segment, round(late * RATE)) if late else segment
        draws, self.snr = network.sample(window_of(moved), self._wanted, seed)
        self.samples, self.window = named(draws, origin=gps_of(moved)), (WINDOW[0] + late, WINDOW[1] + late)
        self.seconds, self.search = time.perf_counter() - began, Search(segment, network.approximant)

    def findings(self, best: Fit) -> Iterator[Finding]:
        """Why these samples should not be believed, given the best fit that a search finds."""
        low, high = self._trained.min_snr, self._trained.max_snr
        if not low <= self.snr <= high:
            side = f"below {low:g}" if self.snr < low else f"above {high:g}"
            yield Finding(
                "network", f"the network's SNR of {self.snr:.1f} is out of range, {side}; use infer"
            )
        if len(self.samples) < self._wanted:
            yield Finding(
                "network", "the signal is out of range: the network's answer lies outside its prior"
            )
        if len(self.samples):
            answer = best_sample(self.search, self.samples, self.window)
            yield from outside(answer, best, default_priors(0))
            yield from network_misses(answer, best)


def _moved(segment: Segment, steps: int) -> Segment:
    """As if it began this many of the network's samples later.

    The network gauges the noise after the merger. So from where the segment's window falls, the second before
    that is repeated.
    """
    white = np.zeros((len(segment.detectors), len(FREQUENCIES)), complex)
    white[:, segment.bins] = segment.strain * segment.whitening
    samples = np.arange(DURATION * RATE) + steps
    samples[samples >= (DURATION - ROLL_OFF) * RATE] -= RATE
    strain = np.fft.rfft(np.fft.irfft(white)[:, samples])[:, segment.bins] / segment.whitening
    return replace(segment, strain=strain * segment.heard, start_time=segment.start_time + steps / RATE)


def load_network(checkpoint: str | Path | None = None) -> Amortised:
    return Amortised(read_checkpoint(checkpoint or SHIPPED))


def predict(
    segment: Segment,
    network: Amortised,
    count: int = 5000,
    seed: int = 0,
    overrule: Collection[str] = (),
    trigger: Trigger | None = None,
) -> Prediction:
    """The network's posterior, if the data and the samples pass every check that `overrule` does not name.

    `trigger` saves the search, if that has been made.
    """
    require(count > 0, "samples must be positive")
    if fault := unsuited(segment):
        raise InputError(f"{fault}; infer can analyse it")
    fit, late = (trigger or find_trigger(segment, network.approximant)).fit, 0.0
    if lies_elsewhere(fit):
        segment, late = followed(segment, fit), fit.time
    guess, priors = Guess(segment, network, count, seed, late), default_priors(gps_of(segment))
    examination = Examination(segment, fit, guess.window, priors["chirp_mass"].minimum)
    verdict = examination.verdict(overrule)
    if not verdict.reason:
        edges = surveyed_edges(examination.survey, priors)
        verdict.hear(
            Finding("bounds", f"{edge}; use infer") for edge in edges if edge.share_beyond > _OUTSIDE
        )
        verdict.notes += [
            f"{edge}; infer widens it" for edge in edges if WIDEN < edge.share_beyond <= _OUTSIDE
        ]
    verdict.hear(guess.findings(fit))
    require(verdict.reason or len(guess.samples), "the network has no sample inside its prior; use infer")
    return Prediction(
        None if verdict.reason else guess.samples[:count], verdict, fit, guess.snr, guess.seconds
    )
