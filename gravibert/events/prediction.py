"""From a segment of data to the network's posterior, or to the reason why there is none."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gravibert.amortised import SHIPPED, Amortised, named
from gravibert.checkpoint import read_checkpoint
from gravibert.data.segment import Layout, make_segment
from gravibert.data.strain import Strain, distinct
from gravibert.data.window import MERGER, steadied, unsuited, window_of
from gravibert.errors import InputError, require
from gravibert.events import objections
from gravibert.events.filtering import Filters, Fit
from gravibert.parameters import BOUNDS
from gravibert.physics.curves import find_curve, read_curve
from gravibert.physics.likelihood import Segment

_CHECKED = 192  # samples that are filtered against the data


@dataclass(frozen=True)
class Prediction:
    """Where there is a `reason` against an answer, there are no `samples`."""

    samples: pd.DataFrame | None
    reason: str | None
    best_fit: np.ndarray  # in the layout of the segment's strain; zero without an answer
    snr: float  # observed, over the network
    seconds: float  # from the segment to the samples, without the checks
    waveform_calls: int  # of the checks
    alone: str | None = None  # the detector that saw the signal, if no other confirms it
    at_bound: bool = False

    @property
    def notes(self) -> list[str]:
        notes = {
            f"only {self.alone} clearly sees this signal, so it could be a chirp-like glitch": self.alone,
            "the prior cuts this posterior short: a chirp mass outside it fits as well": self.at_bound,
        }
        return [note for note, holds in notes.items() if holds]


def load_network(checkpoint: str | Path | None = None) -> Amortised:
    return Amortised(read_checkpoint(checkpoint or SHIPPED))


def predict(segment: Segment, network: Amortised, count: int = 5000, seed: int = 0) -> Prediction:
    require(count > 0, "samples must be positive")
    if fault := unsuited(segment):
        raise InputError(f"{fault}; infer can analyse it")
    began, window = time.perf_counter(), window_of(segment)
    samples = named(network.sample(window, max(count, _CHECKED), seed))
    seconds, snr = time.perf_counter() - began, float(network.search(window).snr)
    filters = Filters(steadied(segment), network.approximant)
    other = filters.best_anywhere(objections.SURROUNDINGS)
    whole = len(samples) == max(count, _CHECKED)
    answer = filters.best_of(samples[:_CHECKED], objections.WINDOW) if whole else other
    cost: dict[str, Any] = {"snr": snr, "seconds": seconds, "waveform_calls": filters.waveforms}
    reason = _objection(filters, answer, other, snr, network)
    if reason or not whole:
        reason = (
            reason or "the signal is out of range: the network's answer lies outside its prior; use infer"
        )
        return Prediction(None, reason, np.zeros_like(segment.strain), **cost)
    support = objections.support(filters.segment, answer, network.approximant)
    loudest = segment.detectors[answer.powers.argmax()]
    if support < objections.CONTRADICTED:
        reason = f"{loudest} holds a glitch, most likely: the others should have seen such a signal"
        return Prediction(None, reason, np.zeros_like(segment.strain), **cost)
    samples = samples[:count].assign(geocent_time=samples["geocent_time"] + segment.start_time + MERGER)
    alone, at_bound = loudest if support < objections.CONFIRMED else None, objections.at_bound(answer, other)
    return Prediction(samples, None, answer.signal, **cost, alone=alone, at_bound=at_bound)


def segment_of(
    strain: Mapping[str, Any] | Sequence[Any], gps: float, psd: Sequence[str | Path] = ()
) -> Segment:
    """From series in memory, conditioned just as files are."""
    require(
        isinstance(strain, Mapping | list | tuple) and len(strain), "strain must be a list or dict of series"
    )
    require(len(psd) in (0, len(strain)), "psd needs one entry for each series")
    given = strain.items() if isinstance(strain, Mapping) else [(None, series) for series in strain]
    strains = distinct(
        Strain.from_series(series, f"series {key or index}", key).around(gps)
        for index, (key, series) in enumerate(given)
    )
    curves = [read_curve(find_curve(str(name))) for name in psd]
    segment = make_segment(strains, curves or [None] * len(strains), Layout(gps).within(*strains))
    return segment.most_sensitive_first()


def _objection(filters: Filters, answer: Fit, other: Fit, snr: float, network: Amortised) -> str | None:
    """The most specific one."""
    limits = network.observing
    if snr < limits.min_snr and other.power < limits.min_snr**2:
        return _unseen(snr, network)
    rival = objections.rival(answer, other)
    if rival and (
        other.source["chirp_mass"] < BOUNDS["chirp_mass"][0] or abs(other.time) > objections.WINDOW[1]
    ):
        return rival  # a long chirp leaves bursts too
    return objections.glitch(filters, answer) or rival or _unseen(snr, network)


def _unseen(snr: float, network: Amortised) -> str | None:
    """An SNR that the network was not trained on."""
    limits = network.observing
    if snr < limits.min_snr:
        return f"no signal within 0.1 s of gps: the best SNR is {snr:.1f}, below {limits.min_snr:g}"
    if snr > limits.max_snr:
        return f"the signal is out of range: its SNR of {snr:.0f} is above {limits.max_snr:g}; use infer"
    return None
