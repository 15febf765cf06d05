"""Why the network's answer should not be believed. It answers whatever it is shown, so the data must agree.

Each margin is a difference in SNR squared, which is twice one in ln L.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from gravibert.data.window import MERGER
from gravibert.events.filtering import Filters, Fit
from gravibert.parameters import BOUNDS, PILED_UP
from gravibert.physics.binaries import draw_binaries, prior_weights
from gravibert.physics.detectors import EARTH_RADIUS_SECONDS
from gravibert.physics.distance import DistancePhase
from gravibert.physics.likelihood import Likelihood, Segment
from gravibert.physics.marginal import MarginalLikelihood
from gravibert.settings import Observing

CHECKED = 192
"""The samples that are filtered against the data."""

_LIGHTEST, _HEAVIEST = BOUNDS["chirp_mass"]
_LAST_ARRIVAL = BOUNDS["geocent_time"][1] + EARTH_RADIUS_SECONDS
_WINDOW = -_LAST_ARRIVAL, _LAST_ARRIVAL
_SURROUNDINGS = -0.3, 1.0  # where a merger can be, and still leave a trace in the window

_BEYOND = 8.0  # odds of 50 to 1, as for a posterior that piles up in `infer`
_MISSED = 25.0  # inside the prior, the best of a few samples may lie this far below the very best
_HEAVY_DRAWS = 1024
_CUT_SHORT = 0.2  # of the posterior; a smaller share is lost in the scatter of those draws
_WAVELET = 15.0
_LEFT_OVER = 6.5**2
_CONTRADICTED = np.log(0.01)  # a real signal's Bayes factor falls below x with a chance of at most x
_CONFIRMED = np.log(5)


@dataclass(frozen=True)
class Verdict:
    reason: str | None = None
    best_fit: np.ndarray | None = None  # of an answer that stands, in the layout of the segment's strain
    alone: str | None = None  # the detector that saw the signal, if no other confirms it
    at_bound: bool = False  # whether a chirp mass outside the prior fits at least as well

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.alone:
            notes.append(f"only {self.alone} clearly sees this signal, so it could be a chirp-like glitch")
        if self.at_bound:
            notes.append("the prior cuts this posterior short: a chirp mass outside it fits as well")
        return notes


def judge(filters: Filters, samples: pd.DataFrame | None, snr: float, trained: Observing) -> Verdict:
    """The most specific objection, if any. `samples` is None if the network's fell outside its prior."""
    other = filters.best_anywhere(_SURROUNDINGS)
    if max(snr, other.power**0.5) < trained.min_snr:
        return Verdict(_unseen(snr, trained))
    if samples is None and other.source["chirp_mass"] < _LIGHTEST:
        return Verdict(_out_of_range("lighter"))
    answer = other if samples is None else filters.best_of(samples[:CHECKED], _WINDOW)
    heavier = _share_heavier(filters, answer, other)
    reason = (
        _elsewhere(answer, other)
        or _lighter(answer, other)  # before glitches, since a long chirp leaves bursts too
        or _glitch(filters, answer)
        or _heavier(answer, other, heavier)
        or _better(answer, other)
        or _unseen(snr, trained)
    )
    if reason or samples is None:
        return Verdict(reason or "the signal is out of range: the network's answer lies outside its prior")
    loudest, support = filters.segment.detectors[answer.powers.argmax()], _support(filters, answer)
    if support < _CONTRADICTED:
        return Verdict(f"{loudest} holds a glitch, most likely: the others should have seen such a signal")
    outside = other.power > answer.power and not _LIGHTEST <= other.source["chirp_mass"] <= _HEAVIEST
    at_bound = outside or heavier > _CUT_SHORT
    return Verdict(None, answer.signal, loudest if support < _CONFIRMED else None, at_bound)


def _unseen(snr: float, trained: Observing) -> str | None:
    if snr < trained.min_snr:
        return f"no signal within 0.1 s of gps: the best SNR is {snr:.1f}, below {trained.min_snr:g}"
    if snr > trained.max_snr:
        return f"the signal is out of range: its SNR of {snr:.0f} is above {trained.max_snr:g}; use infer"
    return None


def _elsewhere(answer: Fit, other: Fit) -> str | None:
    if other.power - answer.power > _BEYOND and abs(other.time) > _LAST_ARRIVAL:
        return f"something louder lies at gps {other.time:+.2f} s ({_snrs(answer, other)}); check gps"
    return None


def _lighter(answer: Fit, other: Fit) -> str | None:
    if other.power - answer.power > _BEYOND and other.source["chirp_mass"] < _LIGHTEST:
        return _out_of_range("lighter")
    return None


def _heavier(answer: Fit, other: Fit, share: float) -> str | None:
    if share > PILED_UP or (other.power - answer.power > _BEYOND and other.source["chirp_mass"] > _HEAVIEST):
        return _out_of_range("heavier")
    return None


def _share_heavier(filters: Filters, answer: Fit, other: Fit) -> float:
    """Roughly how much of the posterior would lie beyond the prior, if that went on to twice its bound.

    Best fits do not tell: little but a heavy binary's ringdown is in band, which the prior's corners mimic.
    """
    if max(answer.source["chirp_mass"], other.source["chirp_mass"]) < 0.75 * _HEAVIEST:
        return 0.0
    binaries = draw_binaries(_HEAVY_DRAWS, np.random.default_rng(0), (_HEAVIEST / 2, _HEAVIEST * 2))
    log_weights = filters.log_likelihoods(pd.DataFrame(binaries), _WINDOW)
    weights = softmax(log_weights + np.log(prior_weights(binaries["chirp_mass"], binaries["mass_ratio"])))
    return float(weights[binaries["chirp_mass"] > _HEAVIEST].sum())


def _better(answer: Fit, other: Fit) -> str | None:
    gain = other.power - answer.power
    if gain > min(_BEYOND + 0.05 * other.power, _MISSED):
        return f"the network's answer fits poorly: a matched filter finds {_snrs(answer, other)}; use infer"
    return None


def _out_of_range(kind: str) -> str:
    return (
        f"the signal is out of range: a {kind} binary, with a chirp mass outside {_LIGHTEST} to {_HEAVIEST},"
        " fits better; use infer with a wider prior"
    )


def _snrs(answer: Fit, other: Fit) -> str:
    return f"SNR {other.power**0.5:.1f}, against {answer.power**0.5:.1f}"


def _glitch(filters: Filters, answer: Fit) -> str | None:
    """A wavelet that fits one detector better than the chirp does, or that is left once the chirp is gone."""
    segment = filters.segment
    before = filters.wavelet_powers(segment.strain, _WINDOW)
    after = filters.wavelet_powers(segment.strain - answer.signal, _WINDOW)
    found = (before > np.maximum(answer.powers + _WAVELET, _LEFT_OVER)) | (after > _LEFT_OVER)
    if found.any():
        return f"{segment.detectors[found.argmax()]} holds a glitch: a burst that no chirp in range explains"
    return None


def _support(filters: Filters, answer: Fit) -> float:
    """ln B of the other detectors' data for the signal, given what the loudest one saw."""
    segment = filters.segment
    if len(segment.detectors) == 1:
        return 0.0
    alone = segment.of([int(answer.powers.argmax())])
    return _log_evidence(segment, answer, filters.approximant) - _log_evidence(
        alone, answer, filters.approximant
    )


def _log_evidence(segment: Segment, fit: Fit, approximant: str, repeats: int = 16) -> float:
    """Of the fit's masses and spins, near its time, over all directions and distances."""
    near, far = BOUNDS["luminosity_distance"]
    time, reach = segment.start_time + MERGER + fit.time, 1.5 * EARTH_RADIUS_SECONDS
    marginal = MarginalLikelihood(
        Likelihood(segment, approximant, fit.source["chirp_mass"], (time - reach, time + reach)),
        DistancePhase(lambda distance: (distance.clip(near, far) / far) ** 3, near, far),
        np.random.default_rng(0),
    )
    estimates, _ = marginal({name: np.full(repeats, value) for name, value in fit.source.items()})
    return float(logsumexp(estimates) - np.log(repeats))
