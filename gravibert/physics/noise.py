"""Whitening, SNR and Gaussian noise, for the windows that the networks read.

Everything here rests on one filter, `W(f) = sqrt(4 df) dt / ASD(f)`, which is zero outside the band. `df` is
the spacing of the frequencies and `dt` that of the samples. The whitened spectrum of strain `x` is
`w = W rfft(x)`. The noise-weighted inner product is then `<a|b> = Re sum(conj(w_a) w_b)`. For stationary
Gaussian noise, the real and imaginary parts of `w` are standard normal variables.

The ASD is never squared, so float32 holds physical strain without underflow.
"""

import math

import numpy as np
import torch
from torch import Tensor

from gravibert.physics.curves import Curve


def whitening_filter(curve: Curve, sample_rate: float, samples: int, highpass: float) -> Tensor:
    """The filter `W` at the `samples // 2 + 1` frequencies of `rfft`, in float32.

    Args:
        curve: The noise curve, which must cover the band.
        sample_rate: The samples in a second.
        samples: The length of a window.
        highpass: The frequency in Hz at which the band starts. It ends just below the Nyquist frequency.
    """
    frequencies = np.arange(samples // 2 + 1, dtype=np.float64) * sample_rate / samples
    band = (frequencies >= highpass) & (frequencies < sample_rate / 2)
    weights = np.zeros_like(frequencies)
    weights[band] = math.sqrt(4 / (samples * sample_rate)) / curve.at(frequencies[band])
    return torch.from_numpy(weights).float()


def whiten(strain: Tensor, whitening: Tensor) -> Tensor:
    """The whitened spectrum `W rfft(strain)`, up to the last frequency of the filter.

    Args:
        strain: Time series with shape `(..., samples)`.
        whitening: The filter from `whitening_filter`, or its first part.
    """
    return torch.fft.rfft(strain)[..., : whitening.shape[-1]] * whitening


def colour(white: Tensor, whitening: Tensor) -> Tensor:
    """The inverse of `whiten`: the strain that has this whitened spectrum, and nothing outside the band.

    Args:
        white: Whitened spectra with shape `(..., frequencies)`.
        whitening: The filter from `whitening_filter`.
    """
    return _real_series(white * torch.where(whitening > 0, 1 / whitening, 0))


def optimal_snr(white: Tensor) -> Tensor:
    """The optimal SNR `sqrt(<h|h>)` of whitened spectra, whose last axis is the frequency."""
    return torch.view_as_real(white).flatten(-2).norm(dim=-1)


def white_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    """Draw whitened spectra of stationary Gaussian noise, with standard normal real and imaginary parts.

    The Box-Muller transform is applied to the generator's raw bits. That is three times as fast as `randn`,
    and gives the same numbers in every version of numpy.

    Args:
        shape: The shape of the result, whose last axis is the frequency.
        rng: The source of random bits.
    """
    words = rng.bit_generator.random_raw(math.prod(shape)).view(np.int32)
    radius, angle = torch.from_numpy(words).view(2, *shape).float()
    radius.abs_().add_(0.5).mul_(2**-31).log_().mul_(-2).sqrt_()
    angle.mul_(math.pi * 2**-31)
    return torch.complex(angle.cos().mul_(radius), angle.sin().mul_(radius))


def white_series(white: Tensor) -> Tensor:
    """Turn whitened spectra into time series, scaled so that noise has a variance near 1.

    The last frequency becomes the Nyquist frequency, so `n` frequencies give `2 (n - 1)` samples.
    """
    return _real_series(white.clone()).mul_(math.sqrt(white.shape[-1] - 1))


def white_spectrum(series: Tensor) -> Tensor:
    """The inverse of `white_series`."""
    return torch.fft.rfft(series) / math.sqrt(series.shape[-1] // 2)


def phase_ramp(delay: Tensor, phase: Tensor, frequencies: Tensor) -> Tensor:
    """The factor `exp(i (phase - 2 pi f delay))`, which delays a signal circularly and turns its phase.

    Args:
        delay: The delay of each signal, in seconds.
        phase: The angle that is added to each signal's phase, in radians.
        frequencies: The frequencies `f` in Hz, which make the last axis of the result.
    """
    angle = torch.addcmul(phase[..., None], delay[..., None], frequencies, value=-2 * math.pi)
    return torch.complex(angle.cos(), angle.sin())


def _real_series(spectrum: Tensor) -> Tensor:
    """`irfft`, after setting the imaginary parts at zero frequency and at Nyquist to 0, in place.

    A real series has none there, but a spectrum that was cut short does. The CPU's transform ignores them,
    while cuFFT's result is undefined.
    """
    if spectrum.is_complex():
        spectrum.imag[..., :: spectrum.shape[-1] - 1].zero_()
    return torch.fft.irfft(spectrum)
