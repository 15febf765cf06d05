"""Testing a posterior network: its intervals, and the rank of each true value among its samples."""

from collections.abc import Iterator, Mapping
from itertools import count, islice

import numpy as np
import pandas as pd
from torch import Tensor

from gravibert.console import track
from gravibert.data.corpus import Part
from gravibert.physics.parameters import LEVELS
from gravibert.report.calibration import p_values
from gravibert.report.predictions import Predictions, Results
from gravibert.trained.amortised import Amortised, named
from gravibert.trained.checkpoint import Checkpoint

TESTED = ["chirp_mass", "mass_ratio", "chi_eff", "luminosity_distance", "geocent_time"]
_SAMPLES, _CHUNK = 2000, 256


def posterior_results(checkpoint: Checkpoint, signals: Part) -> Results:
    """Sample the posterior of as many windows in the network's range as there are `signals`."""
    model, truths, estimates = Amortised(checkpoint), [], []
    found = islice(_in_range(model, signals), len(signals))
    for seed, (window, source) in enumerate(track(found, "Testing", len(signals))):
        draws, _ = model.sample(window[None], _SAMPLES, seed)
        truths.append(named(source[None, :-1]).loc[0, TESTED])
        estimates.append(describe(named(draws), truths[-1]))
    predictions = Predictions(
        pd.DataFrame(truths).reset_index(drop=True), pd.DataFrame(estimates), pd.DataFrame()
    )
    each, combined = p_values(predictions.ranks)
    return Results({"p_value": each, "combined_p_value": combined}, predictions)


def describe(samples: pd.DataFrame, truth: Mapping[str, float]) -> dict[str, float]:
    """For each of `TESTED`: the median, `_std`, the bounds of each interval, and the `_rank` of the truth."""
    shares = {"": 0.5} | {
        f"_{side}{level}": 0.5 + sign * level / 200
        for level in LEVELS
        for side, sign in (("lower", -1), ("upper", 1))
    }
    row: dict[str, float] = {}
    for name in TESTED:
        values = samples[name].to_numpy()
        row |= {
            name + key: value
            for key, value in zip(shares, np.quantile(values, [*shares.values()]), strict=True)
        }
        row |= {f"{name}_std": values.std(), f"{name}_rank": np.mean(values < truth[name])}
    return row


def _in_range(model: Amortised, signals: Part) -> Iterator[tuple[Tensor, Tensor]]:
    """Windows and their parameters without end, chosen by their observed SNR."""
    for start in count(0, _CHUNK):
        batch = signals.batch(np.arange(start, start + _CHUNK))
        kept = model.search(batch.strain).within(model.observing)
        yield from zip(batch.strain[kept], batch.parameters[kept], strict=True)
