"""From a segment of data and a prior to a verified posterior."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gravibert.amortised import Amortised
from gravibert.data.window import MERGER, unsuited
from gravibert.events.edges import Edge, examine_edges
from gravibert.events.model import IntrinsicModel, Model, build_model
from gravibert.events.prediction import predict
from gravibert.events.priors import Priors
from gravibert.flex.cycle import run
from gravibert.flex.result import Result
from gravibert.flex.settings import Settings
from gravibert.physics.likelihood import Segment

_GUESSES = 2000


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
    """With a `network`, FLEX starts from its answer, if it has one that lies inside these priors."""
    began = time.perf_counter()
    model = build_model(segment, priors, approximant, marginalise, np.random.default_rng([seed, 1]))
    first = None
    if network is not None and isinstance(model, IntrinsicModel) and not unsuited(segment):
        first = predict(segment, segment.start_time + MERGER, network, _GUESSES, seed)
    start = None if first is None or first.samples is None else model.in_unit_cube(first.samples)
    start = start if start is not None and len(start) >= _GUESSES / 2 else None
    result = run(model.problem, settings, seed, start, checkpoint)
    samples = model.complete(result.posterior.equally_weighted(model.rng))
    edges = examine_edges(model, samples, result.posterior.log_evidence, lighter_ruled_out=start is not None)
    seconds, waveforms = time.perf_counter() - began, first.waveform_calls if first else 0
    return Analysis(model, result, pd.DataFrame(samples), edges, seconds, start is not None, waveforms)
