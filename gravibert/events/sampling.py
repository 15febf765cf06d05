"""One run of FLEX on an event, and a look beyond the bounds that its posterior touches."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from gravibert.events.edges import Edge, examine_edges
from gravibert.events.parametrisation import Parametrisation
from gravibert.events.survey import Survey
from gravibert.flex.cycle import run
from gravibert.flex.result import Result
from gravibert.flex.settings import Settings
from gravibert.physics.templates import INTRINSIC
from gravibert.storage.files import digest

CHECKPOINT = "checkpoint-{}.npz"
"""The file that lets a stopped run of FLEX go on. It is named for a digest of the prior."""

_WARM_SAVING = 4  # a warm start divides FLEX's draws from the prior by this


@dataclass(frozen=True)
class FlexRun:
    """One run of FLEX under one prior, whatever the verdict on it.

    Attributes:
        parametrisation: The likelihood and the prior that were sampled.
        flex: FLEX's own result.
        samples: Equally weighted, with every parameter under bilby's name.
        edges: The bounds of the prior that were looked beyond.
    """

    parametrisation: Parametrisation
    flex: Result
    samples: pd.DataFrame
    edges: list[Edge]

    @property
    def likelihood_calls(self) -> int:
        """Those of FLEX, and of any look beyond the prior. Each call makes one waveform."""
        return self.flex.likelihood_calls + sum(edge.likelihood_calls for edge in self.edges)


def run_flex(
    parametrisation: Parametrisation,
    settings: Settings,
    seed: int,
    survey: Survey,
    guesses: pd.DataFrame | None = None,
    checkpoints: Path | None = None,
) -> FlexRun:
    """Sample the posterior, and measure how much of it the prior's bounds cut off.

    Args:
        survey: Shows which bounds may hide a part of the posterior that the samples do not touch.
        guesses: Samples to start from. They must have been checked against a search of the whole prior,
            because FLEX then shortens its own search.
        checkpoints: A folder that lets a stopped run go on.
    """
    priors, start = parametrisation.priors, None
    if guesses is not None:
        start = np.column_stack([priors[name].cdf(guesses[name].to_numpy()) for name in INTRINSIC])
        brief = max(settings.design.prior_calls // _WARM_SAVING, 100)
        settings = replace(settings, design=replace(settings.design, prior_calls=brief))
    checkpoint = checkpoints and checkpoints / CHECKPOINT.format(digest(repr(priors)))
    result = run(parametrisation.problem, settings, seed, start, checkpoint)
    samples = parametrisation.complete(result.posterior.equally_weighted(parametrisation.rng))
    edges = examine_edges(parametrisation, samples, result.posterior.log_evidence, survey)
    return FlexRun(parametrisation, result, pd.DataFrame(samples), edges)
