"""From a segment of data to the network's posterior, or to the reason why there is none."""

import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gravibert.amortised import SHIPPED, Amortised, named
from gravibert.checkpoint import read_checkpoint
from gravibert.data.window import MERGER, steadied, unsuited, window_of
from gravibert.errors import InputError, require
from gravibert.events.filtering import Filters
from gravibert.events.objections import CHECKED, Verdict, judge
from gravibert.physics.likelihood import Segment


@dataclass(frozen=True)
class Prediction:
    """Where there is a `reason` against an answer, there are no `samples`."""

    samples: pd.DataFrame | None
    verdict: Verdict
    snr: float  # observed, over the network
    seconds: float  # from the segment to the samples, without the checks
    waveform_calls: int  # of the checks

    @property
    def reason(self) -> str | None:
        return self.verdict.reason

    @property
    def notes(self) -> list[str]:
        return self.verdict.notes


def load_network(checkpoint: str | Path | None = None) -> Amortised:
    return Amortised(read_checkpoint(checkpoint or SHIPPED))


def predict(segment: Segment, network: Amortised, count: int = 5000, seed: int = 0) -> Prediction:
    require(count > 0, "samples must be positive")
    if fault := unsuited(segment):
        raise InputError(f"{fault}; infer can analyse it")
    began, wanted = time.perf_counter(), max(count, CHECKED)
    draws, snr = network.sample(window_of(segment), wanted, seed)
    samples = named(draws, origin=segment.start_time + MERGER)
    seconds = time.perf_counter() - began
    filters = Filters(steadied(segment), network.approximant)
    verdict = judge(filters, samples if len(samples) == wanted else None, snr, network.observing)
    return Prediction(None if verdict.reason else samples[:count], verdict, snr, seconds, filters.waveforms)
