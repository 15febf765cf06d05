"""From a segment of data and a prior to a verified posterior."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from gravibert.amortised import Amortised
from gravibert.data.window import MERGER, unsuited
from gravibert.events.edges import Edge, examine_edges
from gravibert.events.model import Model, build_model
from gravibert.events.prediction import Prediction, predict
from gravibert.events.priors import Priors, is_default
from gravibert.flex.cycle import run
from gravibert.flex.result import Result
from gravibert.flex.settings import Settings
from gravibert.physics.likelihood import Segment
from gravibert.physics.templates import INTRINSIC

_GUESSES, _SHORTER = 2000, 4


@dataclass(frozen=True)
class Analysis:
    """`samples` are equally weighted. They are an answer only if there is no `reason` against them."""

    model: Model
    flex: Result
    samples: pd.DataFrame
    edges: list[Edge]
    seconds: float
    warm: bool  # whether it started from the network's answer
    other_waveforms: int  # that were made to check that answer

    @property
    def reason(self) -> str | None:
        faults = [str(edge) for edge in self.edges if edge.piled_up]
        if self.flex.reason:
            faults.append(f"FLEX did not converge: {self.flex.reason}")
        return "; ".join(faults) or None

    @property
    def likelihood_calls(self) -> int:
        """Design, checks, guard and any look beyond the prior. Each call makes one waveform."""
        return self.flex.likelihood_calls + sum(edge.likelihood_calls for edge in self.edges)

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
    checkpoint: Path | None = None,
    network: Amortised | None = None,
) -> Analysis:
    """With a `network`, FLEX starts from its answer, if it has one and the prior is the network's.

    That answer has passed a matched-filter search of the whole prior and beyond, which owes nothing to the
    network. So FLEX's own search of the prior is shorter, and it need not look for a lighter binary.
    """
    began, settings = time.perf_counter(), settings or Settings()
    model = build_model(segment, priors, approximant, marginalise, np.random.default_rng([seed, 1]))
    first = _first_answer(segment, priors, network, seed) if marginalise == "all" else None
    start = None
    if first and first.samples is not None:
        start = np.column_stack([priors[name].cdf(first.samples[name].to_numpy()) for name in INTRINSIC])
        brief = max(settings.design.prior_calls // _SHORTER, 100)
        settings = replace(settings, design=replace(settings.design, prior_calls=brief))
    result = run(model.problem, settings, seed, start, checkpoint)
    samples = model.complete(result.posterior.equally_weighted(model.rng))
    searched = bool(first and not first.reason and not first.verdict.at_bound)
    edges = examine_edges(model, samples, result.posterior.log_evidence, lighter_ruled_out=searched)
    seconds, waveforms = time.perf_counter() - began, first.waveform_calls if first else 0
    return Analysis(model, result, pd.DataFrame(samples), edges, seconds, start is not None, waveforms)


def _first_answer(
    segment: Segment, priors: Priors, network: Amortised | None, seed: int
) -> Prediction | None:
    if network is None or unsuited(segment) or not is_default(priors, segment.start_time + MERGER):
        return None
    return predict(segment, network, _GUESSES, seed)
