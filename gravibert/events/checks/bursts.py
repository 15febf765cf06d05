"""Glitches, as a bank of short bursts in one detector: do they explain the data, or lie on the signal?"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import logsumexp

from gravibert.events.search import BATCH, COARSE, Fit, delayed, merger_of, snr_squared, times_of
from gravibert.events.survey import SNR_RANGE
from gravibert.likelihood.aligned import Segment

_BEFORE = 1.5  # the seconds before the merger that are searched
_AFTER = 0.25  # and those after it
_ON_TOP = 0.1  # a burst this near the merger counts, whatever it does to the fit
_QUALITIES = 1.5, 2.5, 4, 7, 12, 20, 32  # the quality factors of the sine-Gaussians
_WORTH_A_LOOK = 4.0**2  # the SNR squared below which a burst in the residual is ignored


@dataclass(frozen=True)
class Bursts:
    """What the bank of bursts finds in some strain.

    Attributes:
        shapes: The bursts' spectra, `(shapes, frequencies)`.
        powers: The highest SNR squared of each, `(shapes, detectors)`.
        times: When that occurs, in seconds from `gps`.
        log_evidences: Each detector's ln B for one burst against noise, under a time prior of unit density.
    """

    shapes: np.ndarray
    powers: np.ndarray
    times: np.ndarray
    log_evidences: np.ndarray


def find_bursts(segment: Segment, strain: np.ndarray, time: float) -> Bursts:
    """Filter strain with the bank of bursts, from 1.5 s before a merger to 0.25 s after it.

    Args:
        segment: Gives the noise and the frequencies.
        strain: The segment's own strain, or a residual in the same layout.
        time: That of the merger, in seconds from `gps`.
    """
    shapes, log_priors = _bank(segment.frequencies)
    span = max(time - _BEFORE, -merger_of(segment)), time + _AFTER
    peaks, steps, sums = [], [], []
    for batch in np.split(shapes, range(BATCH, len(shapes), BATCH)):
        power = snr_squared(segment, strain, batch, span)
        peak, step = power.max(dim=-1)
        peaks.append(peak)
        steps.append(step)
        sums.append(power.sub_(peak[..., None]).mul_(0.5).clamp_(min=-30).exp_().sum(dim=-1))
    powers, widths = torch.cat(peaks).double().numpy(), torch.cat(sums).numpy() * COARSE
    # The mean of the likelihood over phase and ln SNR is close to exp(SNR^2 / 2) / SNR^2.
    each = powers / 2 + np.log(widths / np.maximum(powers, 9) / SNR_RANGE) + log_priors[:, None]
    return Bursts(shapes, powers, times_of(torch.cat(steps).numpy(), span), logsumexp(each, axis=0))


def left_over(segment: Segment, fit: Fit, bursts: Bursts) -> np.ndarray:
    """Each detector's highest SNR squared among the bursts in the residual that can have moved the fit.

    The fit has taken up the part of a burst that looks like a change of its amplitude, phase or time. Only
    the rest can show in the residual, so each burst is weighed by that rest.
    """
    found = np.zeros(len(segment.detectors))
    for row, whitening in enumerate(segment.whitening):
        loud = bursts.powers[:, row] > _WORTH_A_LOOK
        times = bursts.times[loud, row]
        white = delayed(segment, bursts.shapes[loud], times) * whitening
        white /= np.linalg.norm(white, axis=1, keepdims=True)
        chirp = delayed(segment, fit.shape, fit.times[[row]])[0] * whitening
        changes, _ = np.linalg.qr(np.column_stack([chirp, chirp * segment.frequencies]))
        residual = (segment.strain[row] - fit.signal[row]) * whitening
        residual -= changes @ (changes.conj().T @ residual)
        taken = np.sum(np.abs(white.conj() @ changes) ** 2, axis=1)
        powers = np.abs(white.conj() @ residual) ** 2 / np.maximum(1 - taken, 0.05)
        matters = (np.abs(times - fit.times[row]) < _ON_TOP) | (powers * taken > 1)
        found[row] = powers[matters].max(initial=0)
    return found


def _bank(frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Spectra of bursts, and the logarithms of their prior weights. Each family has the same weight."""
    families = []
    for quality in _QUALITIES:  # sine-Gaussians
        centres = np.geomspace(0.8 * frequencies[0], frequencies[-1], max(20, round(3.2 * quality)))
        families.append(np.exp(-((quality * (frequencies / centres[:, None] - 1) / 2) ** 2)))
    centres = np.geomspace(0.5 * frequencies[0], frequencies[-1], 16)[:, None]
    for width in 0.35, 0.7:  # blips
        families.append(np.exp(-((np.log(frequencies / centres) / width) ** 2) / 2))
    families.append(np.exp(-((frequencies / centres[2:]) ** 2)))  # pulses
    slopes = np.array([[0], [1], [2], [3]])  # spikes, steps and kinks
    families.append((frequencies / frequencies[0]) ** -slopes)
    log_priors = [np.full(len(family), -np.log(len(family) * len(families))) for family in families]
    return 1e-23 * np.concatenate(families), np.concatenate(log_priors)
