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
from gravibert.data.window import steadied, unsuited, window_of
from gravibert.errors import InputError, require
from gravibert.events import objections
from gravibert.events.filtering import Filters, Fit
from gravibert.physics.curves import find_curve, read_curve
from gravibert.physics.likelihood import Segment

_CHECKED = 192  # samples that are filtered against the data


@dataclass(frozen=True)
class Prediction:
    """Where there is a `reason` against an answer, there are no `samples`."""

    samples: pd.DataFrame | None
    reason: str | None
    notes: list[str]
    snr: float  # observed, over the network
    best_fit: np.ndarray  # in the layout of the segment's strain; zero without an answer
    seconds: float  # from the segment to the samples, without the checks
    waveform_calls: int  # of the checks


def load_network(checkpoint: str | Path | None = None) -> Amortised:
    return Amortised(read_checkpoint(checkpoint or SHIPPED))


def predict(segment: Segment, gps: float, network: Amortised, count: int = 5000, seed: int = 0) -> Prediction:
    require(count > 0, "samples must be positive")
    if fault := unsuited(segment):
        raise InputError(f"{fault}; infer can analyse it")
    began, window = time.perf_counter(), window_of(segment)
    samples = named(network.sample(window, max(count, _CHECKED), seed))
    seconds, snr = time.perf_counter() - began, float(network.search(window).snr)
    filters = Filters(steadied(segment), network.approximant)
    other = filters.best_anywhere(objections.SURROUNDINGS)
    if len(samples) < max(count, _CHECKED):
        answer, reason = (
            other,
            _unseen(snr, network) or "the network's answer lies outside its prior; use infer",
        )
    else:
        answer = filters.best_of(samples[:_CHECKED], objections.WINDOW)
        reason = _objection(filters, answer, other, snr, network)
    if reason:
        return Prediction(None, reason, [], snr, np.zeros_like(segment.strain), seconds, filters.waveforms)
    notes = [note] if (note := objections.touched_bound(answer, other)) else []
    if len(segment.detectors) == 1:
        notes.append("with one detector, a glitch that looks like a chirp cannot be told from a signal")
    samples = samples[:count].assign(geocent_time=samples["geocent_time"] + gps)
    return Prediction(samples, None, notes, snr, answer.signal, seconds, filters.waveforms)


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
    if rival and (other.source["chirp_mass"] < network.lightest or abs(other.time) > objections.WINDOW[1]):
        return rival  # a long chirp leaves bursts too
    return (
        objections.glitch(filters, answer)
        or rival
        or _unseen(snr, network)
        or objections.incoherence(filters.segment, answer, network.approximant)
    )


def _unseen(snr: float, network: Amortised) -> str | None:
    """An SNR that the network was not trained on."""
    limits = network.observing
    if snr < limits.min_snr:
        return f"no signal within 0.1 s of gps: the best SNR is {snr:.1f}, below {limits.min_snr:g}"
    if snr > limits.max_snr:
        return f"the signal is out of range: its SNR of {snr:.0f} is above {limits.max_snr:g}; use infer"
    return None
