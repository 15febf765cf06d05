"""From a segment of data to the network's posterior, or to the reason why there is none."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gravibert.data.lvk.window import unsuited
from gravibert.errors import InputError, require
from gravibert.events.checks.agreement import network_findings
from gravibert.events.checks.examination import Examination
from gravibert.events.checks.verdict import Verdict, judge
from gravibert.events.edges import WIDEN, surveyed_edges
from gravibert.events.guess import guess_posterior
from gravibert.events.location import Candidate, find_candidate, followed, lies_elsewhere
from gravibert.events.priors.defaults import default_priors
from gravibert.events.search import Fit, Search, gps_of
from gravibert.findings import Finding
from gravibert.likelihood.aligned import Segment
from gravibert.trained.amortised import SHIPPED, Amortised
from gravibert.trained.checkpoint import read_checkpoint

_OUTSIDE = 2 / 3
"""The network cannot widen its prior. With this share of the posterior beyond a bound, it gives no answer."""


@dataclass(frozen=True)
class Prediction:
    """What `predict` found: either `samples`, or a `reason` why there are none.

    Attributes:
        samples: The network's posterior, under bilby's names.
        verdict: The checks that failed, and the notes.
        fit: The best fit of the search, which does not use the network.
        snr: The network SNR that the network's own matched filters observe.
        seconds: The time from the segment to the samples, without the checks.
    """

    samples: pd.DataFrame | None
    verdict: Verdict
    fit: Fit
    snr: float
    seconds: float

    @property
    def reason(self) -> str | None:
        """Why there is no answer, or None if there is one."""
        return self.verdict.reason

    @property
    def notes(self) -> list[str]:
        """What a reader of the answer should know, such as a band that was left out."""
        return self.verdict.notes

    @property
    def overruled(self) -> list[Finding]:
        """The failed checks that `overrule` set aside."""
        return self.verdict.overruled


def load_network(checkpoint: str | Path | None = None) -> Amortised:
    """Open a posterior network.

    Args:
        checkpoint: A checkpoint file or a run folder. None stands for the network that comes with gravibert.
    """
    return Amortised(read_checkpoint(checkpoint or SHIPPED))


def predict(
    segment: Segment,
    network: Amortised,
    count: int = 5000,
    seed: int = 0,
    overrule: Collection[str] = (),
    candidate: Candidate | None = None,
) -> Prediction:
    """The network's posterior under its own training prior, if the data and the samples pass the checks.

    Args:
        segment: The strain and its noise, in the layout of `network.domain.window`.
        network: As `load_network` gives it.
        count: The number of samples.
        seed: Sets their draw.
        overrule: The names of the checks that may fail.
        candidate: The result of the search, if the segment has been searched already.
    """
    require(count > 0, "samples must be positive")
    if fault := unsuited(segment):
        raise InputError(f"{fault}; infer can analyse it")
    bounds = network.domain.bounds
    candidate = candidate or find_candidate(segment, network.approximant, bounds["geocent_time"])
    fit, late = candidate.fit, 0.0
    if lies_elsewhere(fit):
        segment, late = followed(segment, fit), fit.time
    guess = guess_posterior(segment, network, count, seed, late)

    examination = Examination(segment, fit, guess.span, bounds["chirp_mass"][0])
    verdict = judge(examination, overrule)
    if not verdict.reason:
        edges = surveyed_edges(examination.survey, default_priors(gps_of(segment), bounds))
        verdict.hear(
            Finding("bounds", f"{edge}; use infer") for edge in edges if edge.share_beyond > _OUTSIDE
        )
        verdict.notes += [
            f"{edge}; infer widens it" for edge in edges if WIDEN < edge.share_beyond <= _OUTSIDE
        ]
    verdict.hear(network_findings(guess, network, Search(segment, network.approximant), fit))
    require(verdict.reason or len(guess.samples), "the network has no sample inside its prior; use infer")
    samples = None if verdict.reason else guess.samples[:count]
    return Prediction(samples, verdict, fit, guess.snr, guess.seconds)
