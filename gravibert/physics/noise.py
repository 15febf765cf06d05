"""Whitening, SNR and Gaussian noise.

All rest on one filter, W(f) = sqrt(4 df) dt / ASD(f), zero outside the band. With w = W rfft(x), the
noise-weighted inner product is Re sum(conj(w_a) w_b), and the real and imaginary parts of noise are unit
normal. No density is ever squared, so float32 holds physical strain without underflow.
"""

import math

import numpy as np
import torch
from torch import Tensor

from gravibert.physics.curves import Curve


def whitening_filter(curve: Curve, sample_rate: float, samples: int, highpass: float) -> Tensor:
    """W at the `rfft` frequencies, for the band from `highpass` to just below the Nyquist frequency."""
    frequencies = np.arange(samples // 2 + 1, dtype=np.float64) * sample_rate / samples
    band = (frequencies >= highpass) & (frequencies < sample_rate / 2)
    weights = np.zeros_like(frequencies)
    weights[band] = math.sqrt(4 / (samples * sample_rate)) / curve.at(frequencies[band])
    return torch.from_numpy(weights).float()


def whiten(strain: Tensor, whitening: Tensor) -> Tensor:
    """The whitened spectrum of strain `(..., samples)`, up to the last frequency of the filter."""
    return torch.fft.rfft(strain)[..., : whitening.shape[-1]] * whitening


def colour(white: Tensor, whitening: Tensor) -> Tensor:
    """The strain that has this whitened spectrum, and nothing outside the band."""
    return _real_series(white * torch.where(whitening > 0, 1 / whitening, 0))


def optimal_snr(white: Tensor) -> Tensor:
    """sqrt(<h|h>) of whitened spectra `(..., frequencies)`."""
    return torch.view_as_real(white).flatten(-2).norm(dim=-1)


def white_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    """Whitened spectra of stationary Gaussian noise.

    Box-Muller on the generator's raw words is thrice as fast as `randn`, and the same in every numpy.
    """
    words = rng.bit_generator.random_raw(math.prod(shape)).view(np.int32)
    radius, angle = torch.from_numpy(words).view(2, *shape).float()
    radius.abs_().add_(0.5).mul_(2**-31).log_().mul_(-2).sqrt_()
    angle.mul_(math.pi * 2**-31)
    return torch.complex(angle.cos().mul_(radius), angle.sin().mul_(radius))


def white_series(white: Tensor) -> Tensor:
    """A whitened spectrum as a time series whose Nyquist frequency is its last; noise has variance near 1."""
    return _real_series(white.clone()).mul_(math.sqrt(white.shape[-1] - 1))


def white_spectrum(series: Tensor) -> Tensor:
    """The inverse of `white_series`."""
    return torch.fft.rfft(series) / math.sqrt(series.shape[-1] // 2)


def phase_ramp(delay: Tensor, phase: Tensor, frequencies: Tensor) -> Tensor:
    """exp(i (phase - 2 pi f delay)): delays each spectrum circularly, and turns its phase."""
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
