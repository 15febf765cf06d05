"""From a segment of data and a prior to a verified posterior."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gravibert.events.edges import Edge, examine_edges
from gravibert.events.model import Model, build_model
from gravibert.events.priors import Priors
from gravibert.flex.cycle import run
from gravibert.flex.result import Result
from gravibert.flex.settings import Settings
from gravibert.physics.likelihood import Segment


@dataclass(frozen=True)
class Analysis:
    """`samples` are equally weighted. They are an answer only if there is no `reason` against them."""

    model: Model
    flex: Result
    samples: pd.DataFrame
    edges: list[Edge]
    seconds: float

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


def analyse(
    segment: Segment,
    priors: Priors,
    approximant: str = "IMRPhenomD",
    settings: Settings | None = None,
    marginalise: str = "all",
    seed: int = 0,
    checkpoint: Path | None = None,
) -> Analysis:
    began = time.perf_counter()
    model = build_model(segment, priors, approximant, marginalise, np.random.default_rng([seed, 1]))
    result = run(model.problem, settings, seed, checkpoint=checkpoint)
    samples = model.complete(result.posterior.equally_weighted(model.rng))
    edges = examine_edges(model, samples, result.posterior.log_evidence)
    return Analysis(model, result, pd.DataFrame(samples), edges, time.perf_counter() - began)
