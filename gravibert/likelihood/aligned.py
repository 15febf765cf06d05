"""The likelihood of an aligned-spin merger in Gaussian noise, for many sets of parameters at once.

Relative to the hypothesis of noise alone, and summed over the detectors,

    ln L = Re<d|h> - <h|h> / 2,    where    <a|b> = 4 df sum(conj(a) b / PSD).

`d` is the strain, `h` is the signal and `df` is the spacing of the frequencies. This holds for stationary
noise that is independent between detectors and has a known PSD. As in bilby, no factor corrects for the
window.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from gravibert.findings import Finding
from gravibert.physics.detectors import EARTH_RADIUS_SECONDS, Direction, Network
from gravibert.physics.psd import IGNORED
from gravibert.physics.templates import REFERENCE_DISTANCE, Parameters, Templates

#: The spacing, in seconds, of the arrival times at which overlaps are tabulated.
TIME_STEP = 1 / 4096

# The number of waveforms that are made at once.
_BATCH = 256
# The number of arrival times whose phase factors are made at once.
_BLOCK = 32


@dataclass(frozen=True)
class Segment:
    """The stretch of data that is analysed, in the frequency domain and inside the analysed band.

    Attributes:
        detectors: The names of the detectors, in the order of the rows of `strain` and `psd`.
        frequencies: Evenly spaced frequencies in Hz.
        strain: The Fourier transform of the strain in 1/Hz, with shape `(detectors, frequencies)`.
        psd: The one-sided PSD in 1/Hz, in the same shape. It is `IGNORED` at a frequency that a detector does
            not contribute.
        start_time: The GPS time of the segment's start, to which the phases of `strain` refer.
        curves: The name of each noise curve that was given for recorded strain, by detector.
        findings: The checks that the strain failed while the segment was cut from it.
        notes: What was left out of the data, and why.
    """

    detectors: tuple[str, ...]
    frequencies: np.ndarray
    strain: np.ndarray
    psd: np.ndarray
    start_time: float
    curves: dict[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def duration(self) -> float:
        """The length of the segment in seconds, which is `1 / df`."""
        return 1 / float(self.frequencies[1] - self.frequencies[0])

    @property
    def heard(self) -> np.ndarray:
        """Whether each detector contributes each frequency."""
        return self.psd < IGNORED

    @property
    def bands(self) -> np.ndarray:
        """The lowest and the highest frequency that each detector contributes."""
        return np.array([self.frequencies[row][[0, -1]] for row in self.heard])

    @property
    def weights(self) -> np.ndarray:
        """The weight `4 df / PSD` of each detector and frequency in an inner product."""
        return 4 / self.duration / self.psd

    @property
    def whitening(self) -> np.ndarray:
        """The filter `sqrt(4 df / PSD)`, which gives the real and imaginary parts of noise unit variance."""
        return np.sqrt(self.weights)

    @property
    def bins(self) -> np.ndarray:
        """The index of each frequency in a whole spectrum that starts at 0 Hz."""
        return np.round(self.frequencies * self.duration).astype(int)

    @property
    def noise_log_likelihood(self) -> float:
        """The log-likelihood of noise alone, `-<d|d> / 2`, without its normalising constant."""
        return -(self.optimal_snr(self.strain) ** 2) / 2

    def optimal_snr(self, signal: np.ndarray) -> float:
        """The network's optimal SNR, `sqrt(<h|h>)`, for a signal that has the shape of `strain`."""
        return float(np.linalg.norm(signal * self.whitening))

    def most_sensitive_first(self) -> "Segment":
        """The same data, with the detectors in order of falling sensitivity to an inspiral.

        Sensitivity is measured by the sum of `f^(-7/3) / PSD`. The first baseline of a `Network` is then the
        one with the best timing, and the order in which the user gave the files changes nothing.
        """
        return self.of((-self.weights @ self.frequencies ** (-7 / 3)).argsort(kind="stable").tolist())

    def of(self, rows: list[int]) -> "Segment":
        """The segment of only the detectors with these indices, in this order."""
        detectors = tuple(self.detectors[row] for row in rows)
        return replace(self, detectors=detectors, strain=self.strain[rows], psd=self.psd[rows])


def log_likelihood_ratio(amplitude: np.ndarray, dh: np.ndarray, hh: np.ndarray) -> np.ndarray:
    """The log-likelihood ratio `Re(a <d|h>) - |a|^2 <h|h> / 2` of a template `h` that is scaled by `a`.

    Args:
        amplitude: The complex factor `a`.
        dh: The complex overlap `<d|h>` of the data with the template.
        hh: The template's squared norm `<h|h>`.
    """
    return (amplitude * dh).real - np.abs(amplitude) ** 2 * hh / 2


class Projector:
    """Turns the parameters of a source into what each detector of a segment would record.

    Args:
        segment: The data, which give the detectors, the frequencies and the start time.
        approximant: The name of a model that `Templates` accepts.
        lightest: The lowest chirp mass that will be asked for, in solar masses.
    """

    def __init__(self, segment: Segment, approximant: str, lightest: float) -> None:
        self.segment = segment
        self.network = Network(segment.detectors)
        self.templates = Templates(approximant, segment.frequencies, lightest)

    def signal(self, source: dict[str, float]) -> np.ndarray:
        """One source's strain in each detector, in the shape of the segment's `strain`.

        Args:
            source: The `INTRINSIC` parameters, and `luminosity_distance`, `phase`, `theta_jn`, `psi`, `ra`,
                `dec` and `geocent_time`.
        """
        parameters = {name: np.array([value]) for name, value in source.items()}
        gains, delays = self.gains(parameters)
        arrival = parameters["geocent_time"] - self.segment.start_time + delays
        waveform = self.templates.exact(parameters)
        shift = np.exp(-2j * np.pi * self.segment.frequencies * arrival)
        return self.amplitude(parameters) * gains * waveform * shift

    def orientation(self, parameters: Parameters) -> tuple[Direction, np.ndarray]:
        """The direction and polarisation angle in the network's frame.

        Args:
            parameters: At least `ra`, `dec`, `psi` and `geocent_time`.
        """
        return self.network.from_equatorial(
            *(parameters[name] for name in ("ra", "dec", "psi", "geocent_time"))
        )

    def gains(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """Each detector's complex factor and delay, as `Network.gains` gives them.

        Args:
            parameters: At least `theta_jn` and those that `orientation` needs.
        """
        return self.network.gains(*self.orientation(parameters), np.cos(parameters["theta_jn"]))

    def amplitude(self, parameters: Parameters) -> np.ndarray:
        """The factor `exp(i m phase) REFERENCE_DISTANCE / luminosity_distance` on each template.

        `m` is the approximant's `phase_multiple`.
        """
        turn = np.exp(1j * self.templates.phase_multiple * parameters["phase"])
        return REFERENCE_DISTANCE / parameters["luminosity_distance"] * turn


class Likelihood(Projector):
    """The log-likelihood ratio of mergers that reach the geocentre within a window of time.

    The data, the PSD and the interpolation matrix are multiplied together once, for a grid of arrival times.
    A template's overlap with the data at any of those times is then a short sum over its nodes.

    Args:
        segment: The data.
        approximant: The name of a model that `Templates` accepts.
        lightest: The lowest chirp mass that will be asked for, in solar masses.
        window: The earliest and latest `geocent_time`, as GPS times.

    Attributes:
        window: The same two times, in seconds from the segment's start.
        times: The grid of arrival times at the detectors, in seconds from the segment's start.
        filters: The products, with shape `(detectors, times, nodes)`.
    """

    def __init__(
        self, segment: Segment, approximant: str, lightest: float, window: tuple[float, float]
    ) -> None:
        super().__init__(segment, approximant, lightest)
        self.window = (window[0] - segment.start_time, window[1] - segment.start_time)
        margin = EARTH_RADIUS_SECONDS + 4 * TIME_STEP
        self.times = np.arange(self.window[0] - margin, self.window[1] + margin, TIME_STEP)
        basis, data = self.templates.interpolation, segment.strain.conj() * segment.weights
        steps = np.exp(-2j * np.pi * np.outer(TIME_STEP * np.arange(_BLOCK), segment.frequencies))
        blocks = []
        for time in self.times[::_BLOCK]:
            shifted = steps * (data * np.exp(-2j * np.pi * time * segment.frequencies))[:, None]
            real, imaginary = np.stack([shifted.real, shifted.imag]) @ basis
            blocks.append(real + 1j * imaginary)
        self.filters = np.concatenate(blocks, axis=1)[:, : len(self.times)]
        self._norm_weights = segment.weights @ basis

    @cached_property
    def _splines(self) -> list[BSpline]:
        return [make_interp_spline(self.times, rows, k=5) for rows in self.filters]

    def __call__(self, parameters: Parameters) -> np.ndarray:
        """The log-likelihood ratio of each source, with nothing marginalised.

        Args:
            parameters: An array for each of the eleven parameters that `signal` takes.
        """
        return log_likelihood_ratio(self.amplitude(parameters), *self.overlaps(parameters))

    def overlaps(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """The complex `<d|h>` and the `<h|h>` of each source, summed over the detectors.

        Both are for zero phase and the reference distance.

        Args:
            parameters: The parameters that `signal` takes. `phase` and `luminosity_distance` are not used.

        Raises:
            ValueError: If a wave reaches a detector outside the grid of `times`.
        """
        gains, delays = self.gains(parameters)
        arrivals = parameters["geocent_time"] - self.segment.start_time + delays
        if arrivals.min() < self.times[0] or arrivals.max() > self.times[-1]:
            raise ValueError("geocent_time lies outside the likelihood's window")
        dh, hh = np.empty(gains.shape, complex), np.empty(gains.shape)
        for start in range(0, gains.shape[1], _BATCH):
            rows = slice(start, start + _BATCH)
            waveforms = self.templates({name: value[rows] for name, value in parameters.items()})
            hh[:, rows] = self.norms(waveforms)
            for detector, spline in enumerate(self._splines):
                filters = spline(arrivals[detector, rows])
                dh[detector, rows] = np.einsum("ij,ij->i", filters, waveforms)
        return np.sum(gains * dh, axis=0), np.sum(np.abs(gains) ** 2 * hh, axis=0)

    def norms(self, waveforms: np.ndarray) -> np.ndarray:
        """The `<h|h>` of each template in each detector, with shape `(detectors, templates)`.

        Args:
            waveforms: The templates at their nodes, with shape `(templates, nodes)`.
        """
        return self._norm_weights @ (waveforms.real**2 + waveforms.imag**2).T
