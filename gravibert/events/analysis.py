"""From a segment of data and a prior to a verified posterior, or to the reason why there is none."""

import math
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gravibert.data.lvk.window import unsuited
from gravibert.data.segment import lightest_in
from gravibert.events.checks.agreement import flex_findings, network_findings
from gravibert.events.checks.examination import Examination
from gravibert.events.checks.verdict import Verdict, judge
from gravibert.events.edges import surveyed_edges, widened
from gravibert.events.guess import guess_posterior
from gravibert.events.location import Candidate, best_sample, find_candidate, followed, lies_elsewhere
from gravibert.events.parametrisation import parametrise
from gravibert.events.priors.defaults import Priors, at_default, default_priors, is_default
from gravibert.events.sampling import FlexRun, run_flex
from gravibert.events.search import DENSE_FROM, Fit, Search, Span, gps_of
from gravibert.flex.result import Result
from gravibert.flex.settings import Settings
from gravibert.likelihood.aligned import Segment
from gravibert.trained.amortised import Amortised

_GUESSES = 2000  # samples of the network for a warm start
_MOST_RUNS = 3  # of FLEX, each under a wider prior than the last
_BETTER = 4.0  # in SNR squared: if a sample beats the search by this much, the data are judged again


@dataclass(frozen=True)
class Analysis:
    """What `analyse` found: either `samples`, or a `reason` why there are none.

    Attributes:
        verdict: The checks that failed, and the notes.
        priors: As they were used. A default bound is moved if the posterior lies against it.
        fit: The best fit that the search found.
        runs: One for each prior that was tried. There is none if the data were refused beforehand.
        seconds: The time that the analysis took.
        warm: Whether FLEX started from the network's answer.
        other_waveforms: The number of waveforms that the search and the checks made.
    """

    verdict: Verdict
    priors: Priors
    fit: Fit
    runs: list[FlexRun]
    seconds: float
    warm: bool
    other_waveforms: int

    @property
    def reason(self) -> str | None:
        """Why there is no answer, or None if there is one."""
        return self.verdict.reason

    @property
    def samples(self) -> pd.DataFrame | None:
        """Equally weighted posterior samples, or None if there is no answer."""
        return None if self.reason else self.runs[-1].samples

    @property
    def flex(self) -> Result | None:
        """The result of FLEX's last run, or None if it never ran."""
        return self.runs[-1].flex if self.runs else None

    @property
    def likelihood_calls(self) -> int:
        """The likelihood calls of all runs together."""
        return sum(each.likelihood_calls for each in self.runs)

    @property
    def waveform_calls(self) -> int:
        """Every waveform that was made, for the likelihood, the search or the checks."""
        return self.likelihood_calls + self.other_waveforms


def analyse(
    segment: Segment,
    priors: Priors,
    approximant: str = "IMRPhenomD",
    settings: Settings | None = None,
    marginalise: str = "all",
    seed: int = 0,
    checkpoints: Path | None = None,
    network: Amortised | None = None,
    overrule: Collection[str] = (),
    stated: Collection[str] = (),
    candidate: Candidate | None = None,
) -> Analysis:
    """Check the data, sample the posterior with FLEX, and check the samples.

    Args:
        segment: The strain and its noise.
        priors: A prior for every parameter, as `default_priors` or `event_priors` gives them.
        approximant: An aligned-spin, frequency-domain waveform model of LAL.
        settings: Those of FLEX.
        marginalise: `all` integrates out every extrinsic parameter, and `distance_phase` only those two.
        seed: Sets every random draw.
        checkpoints: A folder that lets a stopped analysis go on.
        network: FLEX starts from its answer, if that fits the data and `priors` is its training prior.
        overrule: The names of the checks that may fail.
        stated: The parameters whose prior must stay as it is, even though it equals the default.
        candidate: The result of the search, if the segment has been searched already.
    """
    began, settings, given = time.perf_counter(), settings or Settings(), priors
    movable = at_default(priors, gps_of(segment)).difference(stated)

    candidate = candidate or find_candidate(segment, approximant, _allowed_times(segment, priors))
    fit = candidate.fit
    if "geocent_time" in movable and lies_elsewhere(fit):
        priors = priors | {"geocent_time": default_priors(gps_of(segment) + fit.time)["geocent_time"]}
        segment = followed(segment, fit)
    span, lightest = _allowed_times(segment, priors), _lightest(segment, priors)

    examination = Examination(segment, fit, span, lightest if "chirp_mass" in movable else 0)
    verdict = judge(examination, overrule)
    # Where the bank is sparse, FLEX may find a signal that the search has missed, so it runs all the same.
    search_is_sure = priors["chirp_mass"].minimum >= DENSE_FROM
    if verdict.objection and (search_is_sure or verdict.objection in segment.findings):
        return Analysis(verdict, priors, fit, [], time.perf_counter() - began, False, candidate.waveforms)

    while wider := widened(priors, surveyed_edges(examination.survey, priors), movable, lightest):
        priors = priors | wider
    guesses, guess_waveforms = None, 0
    if network and marginalise == "all":
        guesses, guess_waveforms = _warm_start(segment, given, fit, network, seed)
    runs: list[FlexRun] = []
    while True:
        rng = np.random.default_rng([seed, 1])
        parametrisation = parametrise(segment, priors, approximant, marginalise, rng)
        runs.append(run_flex(parametrisation, settings, seed, examination.survey, guesses, checkpoints))
        if len(runs) == _MOST_RUNS or not (wider := widened(priors, runs[-1].edges, movable, lightest)):
            break
        priors = priors | wider

    search = Search(segment, approximant)
    answer = best_sample(search, runs[-1].samples, span)
    if answer.power > fit.power + _BETTER:
        fit = search.refined(answer)
        verdict = judge(Examination(segment, fit, span, 0), overrule)
    verdict.hear(flex_findings(runs[-1], answer, fit, movable))
    verdict.notes += [*_widenings(given, priors), *(str(edge) for edge in runs[-1].edges if edge.touched)]
    waveforms = candidate.waveforms + guess_waveforms + examination.survey.likelihood_calls + search.waveforms
    return Analysis(verdict, priors, fit, runs, time.perf_counter() - began, guesses is not None, waveforms)


def _allowed_times(segment: Segment, priors: Priors) -> Span:
    """The prior's range of merger times, in seconds from the segment's `gps`."""
    return priors["geocent_time"].minimum - gps_of(segment), priors["geocent_time"].maximum - gps_of(segment)


def _lightest(segment: Segment, priors: Priors) -> float:
    """The least chirp mass that the segment holds, rounded up to 0.1, or the prior's least if it is lower."""
    held = math.ceil(10 * lightest_in(segment.duration, segment.frequencies[0])) / 10
    return min(held, priors["chirp_mass"].minimum)


def _warm_start(
    segment: Segment, priors: Priors, best: Fit, network: Amortised, seed: int
) -> tuple[pd.DataFrame | None, int]:
    """The network's samples if FLEX can start from them, and the waveforms that it took to check them."""
    if not is_default(priors, gps_of(segment), network.domain.bounds) or unsuited(segment):
        return None, 0
    guess, search = guess_posterior(segment, network, _GUESSES, seed), Search(segment, network.approximant)
    failed = any(network_findings(guess, network, search, best))
    return None if failed else guess.samples, search.waveforms


def _widenings(given: Priors, used: Priors) -> Iterator[str]:
    """A note for each prior that was widened."""
    for name, prior in used.items():
        if prior is not given[name] and name != "geocent_time":
            bounds = f"{prior.minimum:.12g} to {prior.maximum:.12g}"
            yield f"the posterior lay against a bound of the default prior, so {name} now runs from {bounds}"
