"""From a segment of data and a prior to a verified posterior, or to the reason why there is none."""

import math
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from gravibert.data.lvk.window import unsuited
from gravibert.data.segment import lightest_in
from gravibert.events.checks.agreement import best_sample, outside, posterior_misses
from gravibert.events.checks.survey import Survey
from gravibert.events.checks.verdict import Examination, Verdict
from gravibert.events.edges import Edge, examine_edges, surveyed_edges, widened
from gravibert.events.location import Trigger, find_trigger, followed, lies_elsewhere
from gravibert.events.model import Model, build_model
from gravibert.events.prediction import Guess
from gravibert.events.priors.defaults import Priors, at_default, default_priors, is_default
from gravibert.events.search import Fit, Search, Span, gps_of
from gravibert.findings import Finding
from gravibert.flex.cycle import run
from gravibert.flex.result import Result
from gravibert.flex.settings import Settings
from gravibert.likelihood.aligned import Segment
from gravibert.physics.parameters import BOUNDS
from gravibert.physics.templates import INTRINSIC
from gravibert.storage.files import digest
from gravibert.trained.amortised import Amortised

CHECKPOINT = "checkpoint-{}.npz"
"""The file that lets a run of FLEX go on, named for its prior."""

_GUESSES, _SHORTER = 2000, 4
_MOST_RUNS = 3
_BETTER = 4.0  # in SNR squared: a sample that beats the search by this has the data judged again


@dataclass(frozen=True)
class Run:
    """One run of FLEX under one prior, whatever the verdict on it."""

    model: Model
    flex: Result
    samples: pd.DataFrame
    edges: list[Edge]

    @property
    def likelihood_calls(self) -> int:
        """Design, checks, guard and any look beyond the prior. Each call makes one waveform."""
        return self.flex.likelihood_calls + sum(edge.likelihood_calls for edge in self.edges)


@dataclass(frozen=True)
class Analysis:
    """Where there is a `reason` against an answer, there are no `samples`.

    Attributes:
        priors: As they were used: a default bound is moved if the posterior lies against it.
        fit: The best that the search found.
        runs: One for each prior that was tried. There is none if the data were refused beforehand.
        warm: Whether FLEX started from the network's answer.
        other_waveforms: Those that the search and the checks made.
    """

    verdict: Verdict
    priors: Priors
    fit: Fit
    runs: list[Run]
    seconds: float
    warm: bool
    other_waveforms: int

    @property
    def reason(self) -> str | None:
        return self.verdict.reason

    @property
    def samples(self) -> pd.DataFrame | None:
        """Equally weighted."""
        return None if self.reason else self.runs[-1].samples

    @property
    def flex(self) -> Result | None:
        return self.runs[-1].flex if self.runs else None

    @property
    def likelihood_calls(self) -> int:
        return sum(each.likelihood_calls for each in self.runs)

    @property
    def waveform_calls(self) -> int:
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
    trigger: Trigger | None = None,
) -> Analysis:
    """Judge the data, sample the posterior, and judge that.

    Args:
        checkpoints: A folder that lets a stopped analysis go on.
        network: FLEX starts from its answer, if that fits the data and the prior is the default.
        overrule: The checks that may fail.
        stated: The parameters whose prior must stay as it is, even though it equals the default.
        trigger: Saves the search, if that has been made.
    """
    began, settings, given = time.perf_counter(), settings or Settings(), priors
    ours = at_default(priors, gps_of(segment)).difference(stated)
    trigger = trigger or find_trigger(segment, approximant, _window(segment, priors))
    fit, waveforms = trigger.fit, trigger.waveforms
    if "geocent_time" in ours and lies_elsewhere(fit):
        priors = priors | {"geocent_time": default_priors(gps_of(segment) + fit.time)["geocent_time"]}
        segment = followed(segment, fit)
    window, least = _window(segment, priors), priors["chirp_mass"].minimum
    lightest = min(math.ceil(10 * lightest_in(segment.duration, segment.frequencies[0])) / 10, least)
    examination = Examination(segment, fit, window, lightest if "chirp_mass" in ours else 0)
    verdict = examination.verdict(overrule)
    bank_is_dense = least >= BOUNDS["chirp_mass"][0]  # below that, FLEX may find what the search has missed
    if verdict.objection and (bank_is_dense or verdict.objection in segment.findings):
        return Analysis(verdict, priors, fit, [], time.perf_counter() - began, False, waveforms)

    while wider := widened(priors, surveyed_edges(examination.survey, priors), ours, lightest):
        priors = priors | wider
    guesses = None
    if network and is_default(given, gps_of(segment)) and marginalise == "all" and not unsuited(segment):
        guess = Guess(segment, network, _GUESSES, seed)
        guesses = None if any(guess.findings(fit)) else guess.samples
        waveforms += guess.search.waveforms
    runs: list[Run] = []
    while True:
        model = build_model(segment, priors, approximant, marginalise, np.random.default_rng([seed, 1]))
        runs.append(_run(model, settings, seed, guesses, checkpoints, examination.survey))
        if len(runs) == _MOST_RUNS or not (wider := widened(priors, runs[-1].edges, ours, lightest)):
            break
        priors = priors | wider

    search = Search(segment, approximant)
    answer = best_sample(search, runs[-1].samples, window)
    waveforms += examination.survey.likelihood_calls
    if answer.power > fit.power + _BETTER:
        fit = search.refined(answer)
        verdict = Examination(segment, fit, window, 0).verdict(overrule)
    verdict.hear(_findings(runs[-1], answer, fit, ours))
    verdict.notes += [*_widenings(given, priors), *(str(edge) for edge in runs[-1].edges if edge.touched)]
    seconds = time.perf_counter() - began
    return Analysis(verdict, priors, fit, runs, seconds, guesses is not None, waveforms + search.waveforms)


def _window(segment: Segment, priors: Priors) -> Span:
    return priors["geocent_time"].minimum - gps_of(segment), priors["geocent_time"].maximum - gps_of(segment)


def _run(
    model: Model,
    settings: Settings,
    seed: int,
    guesses: pd.DataFrame | None,
    checkpoints: Path | None,
    survey: Survey,
) -> Run:
    """Guesses have been checked against a search of the whole prior, so FLEX's own search can be shorter."""
    start = None
    if guesses is not None:
        start = np.column_stack([model.priors[name].cdf(guesses[name].to_numpy()) for name in INTRINSIC])
        brief = max(settings.design.prior_calls // _SHORTER, 100)
        settings = replace(settings, design=replace(settings.design, prior_calls=brief))
    checkpoint = checkpoints and checkpoints / CHECKPOINT.format(digest(repr(model.priors)))
    result = run(model.problem, settings, seed, start, checkpoint)
    samples = model.complete(result.posterior.equally_weighted(model.rng))
    edges = examine_edges(model, samples, result.posterior.log_evidence, survey)
    return Run(model, result, pd.DataFrame(samples), edges)


def _findings(last: Run, answer: Fit, best: Fit, ours: Collection[str]) -> Iterator[Finding]:
    """A bound of the user's may cut the posterior, unless next to nothing is left. One of ours may not."""
    for edge in last.edges:
        if edge.piled_up or (edge.parameter in ours and edge.share_beyond > 0.5):
            yield Finding("bounds", str(edge))
    yield from outside(answer, best, last.model.priors)
    if last.flex.reason:
        yield Finding("convergence", f"FLEX did not converge: {last.flex.reason}")
    yield from posterior_misses(last.samples["log_likelihood"].max(), best)


def _widenings(given: Priors, used: Priors) -> Iterator[str]:
    for name, prior in used.items():
        if prior is not given[name] and name != "geocent_time":
            bounds = f"{prior.minimum:.12g} to {prior.maximum:.12g}"
            yield f"the posterior lay against a bound of the default prior, so {name} now runs from {bounds}"
