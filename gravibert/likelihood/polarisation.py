"""Draws the inclination and polarisation angle that the data prefer, for a given sky position and time.

A wave's polarisation is the pair of its circular amplitudes `(right, left)`, up to a common factor. It is
therefore a point on the Poincaré sphere. `<d|h>` is linear in that pair, and `<h|h>` is quadratic in it.

In the basis in which `<h|h>` is the plain norm, the squared SNR is `best (1 - s)`. Here `best` is its value
at the best polarisation, and `s = sin^2(angle / 2)`, where the angle is measured on the sphere from that
polarisation. Uniform points on the sphere have a uniform `s`. The likelihood is thus exponential in `s`, and
can be sampled exactly however loud the signal is.

The isotropic prior is concentrated at the poles of the sphere, which are face-on sources. Half of the draws
therefore come from the prior.
"""

from dataclasses import dataclass

import numpy as np

from gravibert.physics.detectors import mode_amplitudes, phasor

# The proposal follows the likelihood to this power, which makes it a little broader.
_TEMPERING = 0.8
# Near a blind spot of the network, `<h|h>` is a difference of large terms. Single precision resolves it down
# to this fraction of those terms.
_ROUNDING = 1e-5
# This factor keeps the change of basis finite where the network sees only one polarisation.
_REGULARISER = 0.9995


@dataclass(frozen=True)
class Polarisations:
    """Draws of the inclination and the polarisation angle, each with shape `(templates, draws)`.

    Attributes:
        cos_tilt: The cosine of the inclination `theta_jn`.
        psi: The polarisation angle in the network's frame. Its values matter only modulo a quarter turn.
        dh: The network's complex `<d|h>` at zero phase and the reference distance.
        hh: The network's `<h|h>` at the reference distance.
        weight: The importance weight for an isotropic prior.
    """

    cos_tilt: np.ndarray
    psi: np.ndarray
    dh: np.ndarray
    hh: np.ndarray
    weight: np.ndarray


def draw_polarisations(
    patterns: np.ndarray, overlaps: np.ndarray, norms: np.ndarray, uniform: np.ndarray
) -> Polarisations:
    """Draw one inclination and one polarisation angle for each sky position and time.

    Args:
        patterns: The complex antenna patterns `G`, with shape `(detectors, templates, draws)`.
        overlaps: Each detector's complex overlap with the face-on template, in the same shape.
        norms: The template's `<h|h>` in each detector, with shape `(detectors, templates, 1)`.
        uniform: Numbers that are uniform between 0 and 1, with shape `(2, templates, draws)`.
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
    """The network's overlaps as functions of the circular amplitudes `r` and `l`.

    They are `<d|h> = r right + l left` and `<h|h> = power (|r|^2 + |l|^2) + 2 Re(mixing r conj(l))`. In the
    basis `b = (r + shear l, squeeze l)`, they become `<d|h> = b . (right, second)` and `<h|h> = power |b|^2`.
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
        """Draw `cos theta_jn` and `psi` for one part of the arrays, from two sets of uniform numbers."""
        s = np.minimum(-np.log(1 - radial * self._mass[part] + 1e-30) / self._rate[part], 1)
        along, across = np.sqrt(1 - s), np.sqrt(s) * phasor(2 * np.pi * angular)
        first, second = self.right[part], self._second[part]
        left = (along * second.conj() + across * first) * (1 / self._squeeze[part])
        right = along * first.conj() - across * second - self._shear[part] * left
        plus, minus = np.sqrt(np.abs(right)), np.sqrt(np.abs(left))
        return (plus - minus) / (plus + minus + 1e-20), np.angle(right * left.conj()) / 4

    def density(self, right: np.ndarray, left: np.ndarray, dh: np.ndarray) -> np.ndarray:
        """The density of `draw` divided by the prior's, apart from a factor of `sin^6(theta_jn) / 16`."""
        length = _square(right + self._shear * left) + self._squeeze**2 * _square(left)
        s = np.maximum(1 - _square(dh) / (length * self._best), 0)
        on_sphere = self._rate / self._mass * np.exp(-np.minimum(self._rate * s, 40))
        return on_sphere * (self._squeeze / length) ** 2


def _square(value: np.ndarray) -> np.ndarray:
    return np.abs(value) ** 2
