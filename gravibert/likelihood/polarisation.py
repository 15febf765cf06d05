"""Draws inclination and polarisation angle where the data prefer them, for a given sky and time.

A wave's polarisation is a pair of amplitudes `(right, left)`, up to a common factor: a point
on the Poincaré sphere. Both `<d|h>` and `<h|h>` are simple in it. In the basis where
`<h|h>` is the plain norm, the squared SNR is `best (1 - s)`, where `s = sin^2(angle / 2)`
to the best polarisation is uniform on the sphere. So the likelihood is exponential in `s`,
and can be sampled exactly however loud the signal is.

The prior piles up at the sphere's poles (face-on), so half the draws come from the prior.
"""

from dataclasses import dataclass

import numpy as np

from gravibert.physics.detectors import mode_amplitudes, phasor

_TEMPERING = 0.8
_ROUNDING = 1e-5
"""Near a blind spot `<h|h>` is a difference of large terms, which single precision resolves this far."""
_REGULARISER = 0.9995
"""Keeps the change of basis finite where the network sees one polarisation only."""


@dataclass(frozen=True)
class Polarisations:
    """Draws with their overlaps and importance weights for an isotropic prior."""

    cos_tilt: np.ndarray
    psi: np.ndarray
    dh: np.ndarray
    hh: np.ndarray
    weight: np.ndarray


def draw_polarisations(
    patterns: np.ndarray, overlaps: np.ndarray, norms: np.ndarray, uniform: np.ndarray
) -> Polarisations:
    """One polarisation for each sky position and time; `psi` spans a quarter turn.

    Args:
        patterns: Antenna patterns `G`, `(detectors, templates, draws)`.
        overlaps: Each detector's complex overlap with the face-on template, in the same shape.
        norms: The template's `<h|h>` in each detector.
        uniform: Two sets of uniform numbers.
    """
    form = _Form(
        right=np.sum(patterns * overlaps, axis=0),
        left=np.sum(patterns.conj() * overlaps, axis=0),
        power=np.sum(norms * _square(patterns), axis=0) + 1e-12,
        mixing=np.sum(norms * patterns**2, axis=0),
    )
    cos_tilt, psi = 2 * uniform[0] - 1, np.pi / 2 * uniform[1]
    half = (..., slice(cos_tilt.shape[-1] // 2))
    cos_tilt[half], psi[half] = form.draw(half, uniform[0][half], uniform[1][half])
    right, left = mode_amplitudes(cos_tilt, psi)
    dh = right * form.right + left * form.left
    diagonal = form.power * (_square(right) + _square(left))
    hh = np.maximum(diagonal + 2 * (form.mixing * right * left.conj()).real, _ROUNDING * diagonal)
    density = form.density(right, left, dh) * (1 - cos_tilt**2) ** 3 / 16
    return Polarisations(cos_tilt, psi, dh, hh, 2 / (1 + density))


class _Form:
    """`<d|h> = r right + l left` and `<h|h> = power (|r|^2 + |l|^2) + 2 Re(mixing r conj(l))`.

    In the basis `b = (r + shear l, squeeze l)`, `<h|h> = power |b|^2` and
    `<d|h> = b . (right, second)`.
    """

    def __init__(self, right: np.ndarray, left: np.ndarray, power: np.ndarray, mixing: np.ndarray) -> None:
        self.right, self.left, self.power, self.mixing = right, left, power, mixing
        self._shear = mixing.conj() * (_REGULARISER / power)
        self._squeeze = np.sqrt(1 - _square(self._shear))
        self._second = (left - self._shear * right) * (1 / self._squeeze)
        self._best = _square(right) + _square(self._second) + 1e-12
        self._rate = _TEMPERING / 2 * self._best / power + 1e-3
        self._mass = -np.expm1(-np.minimum(self._rate, 60))

    def draw(self, part: tuple, radial: np.ndarray, angular: np.ndarray) -> tuple[np.ndarray, ...]:
        """`cos theta_jn` and `psi` for one part of the arrays."""
        s = np.minimum(-np.log(1 - radial * self._mass[part] + 1e-30) / self._rate[part], 1)
        along, across = np.sqrt(1 - s), np.sqrt(s) * phasor(2 * np.pi * angular)
        first, second = self.right[part], self._second[part]
        left = (along * second.conj() + across * first) * (1 / self._squeeze[part])
        right = along * first.conj() - across * second - self._shear[part] * left
        plus, minus = np.sqrt(np.abs(right)), np.sqrt(np.abs(left))
        return (plus - minus) / (plus + minus + 1e-20), np.angle(right * left.conj()) / 4

    def density(self, right: np.ndarray, left: np.ndarray, dh: np.ndarray) -> np.ndarray:
        """The density of `draw` over the prior's, less a factor `sin^6(theta_jn) / 16`."""
        length = _square(right + self._shear * left) + self._squeeze**2 * _square(left)
        s = np.maximum(1 - _square(dh) / (length * self._best), 0)
        on_sphere = self._rate / self._mass * np.exp(-np.minimum(self._rate * s, 40))
        return on_sphere * (self._squeeze / length) ** 2


def _square(value: np.ndarray) -> np.ndarray:
    return np.abs(value) ** 2
