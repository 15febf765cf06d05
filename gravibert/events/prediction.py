"""From a segment of data to the network's posterior, or to the reason why there is none."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gravibert.amortised import SHIPPED, Amortised, named
from gravibert.checkpoint import read_checkpoint
from gravibert.data.window import unsuited, window_of
from gravibert.errors import InputError, require
from gravibert.events.checks.agreement import CHECKED, best_sample, network_misses, outside
from gravibert.events.checks.verdict import Examination, Verdict
from gravibert.events.edges import WIDEN, surveyed_edges
from gravibert.events.location import WINDOW, Trigger, find_trigger
from gravibert.events.priors import default_priors
from gravibert.events.search import Fit, Search, gps_of
from gravibert.findings import Finding
from gravibert.physics.likelihood import Segment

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
    """The network's samples for a segment, before any check."""

    def __init__(self, segment: Segment, network: Amortised, count: int, seed: int) -> None:
        began, self._wanted, self._trained = time.perf_counter(), max(count, CHECKED), network.observing
        draws, self.snr = network.sample(window_of(segment), self._wanted, seed)
        self.samples = named(draws, origin=gps_of(segment))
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
            answer = best_sample(self.search, self.samples, WINDOW)
            yield from outside(answer, best, default_priors(0))
            yield from network_misses(answer, best)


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
    guess, priors = Guess(segment, network, count, seed), default_priors(gps_of(segment))
    fit = (trigger or find_trigger(segment, network.approximant)).fit
    examination = Examination(segment, fit, WINDOW, priors["chirp_mass"].minimum)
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
