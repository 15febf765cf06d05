"""Face-on waveforms of aligned-spin models with only the (2,2) mode, for the likelihood.

For given masses and spins, such a model is one complex function of frequency. Distance, orientation and phase
only multiply it by a constant, which lets the likelihood marginalise them. The function is smooth, so it is
computed at a few hundred frequencies and interpolated.
"""

import re
from collections.abc import Callable, Mapping

import lal
import lalsimulation as lalsim
import numpy as np
from scipy.interpolate import make_interp_spline

from gravibert.errors import InputError, require
from gravibert.physics.conversions import SOLAR_MASS_SECONDS, chi_eff, chirp_time, component_masses
from gravibert.physics.waveforms import find_approximant, quiet_lal

#: Arrays of equal length, under bilby's parameter names.
Parameters = Mapping[str, np.ndarray]

#: The parameters that set the shape of a waveform.
INTRINSIC = ("chirp_mass", "mass_ratio", "chi_1", "chi_2")
#: The luminosity distance at which templates are made, in Mpc.
REFERENCE_DISTANCE = 1000.0
#: The frequency at which LAL defines the phase, in Hz.
REFERENCE_FREQUENCY = 20.0

# The reference distance in metres.
_METRES = REFERENCE_DISTANCE * 1e6 * lal.PC_SI
# The number of nodes for each turn of the longest waveform's phase.
_NODES_PER_CYCLE = 8
# The largest relative error, in the Euclidean norm, that interpolation may cause.
_INTERPOLATION_TOLERANCE = 2e-3
# The frequency times the total mass in seconds by which a ringdown has ended. If the band starts above it,
# LAL fails only because there is no signal to make.
_OVER = 0.19
_ADVICE = "use one such as IMRPhenomD or IMRPhenomXAS"


def derived(parameters: Parameters) -> dict[str, np.ndarray]:
    """The parameters that follow from those that are sampled.

    Args:
        parameters: At least `chirp_mass`, `mass_ratio`, `chi_1` and `chi_2`.

    Returns:
        `mass_1`, `mass_2`, `total_mass` and `chi_eff`, by the formulas of `physics.conversions`.
    """
    mass_1, mass_2 = component_masses(parameters["chirp_mass"], parameters["mass_ratio"])
    spin = chi_eff(mass_1, mass_2, parameters["chi_1"], parameters["chi_2"])
    return {"mass_1": mass_1, "mass_2": mass_2, "total_mass": mass_1 + mass_2, "chi_eff": spin}


class Templates:
    """Makes the face-on waveforms of one of LAL's frequency-domain approximants.

    Calling it gives waveforms at the `nodes` only, which lie as densely as the longest signal needs. If the
    model does not interpolate well, for example because it has a sharp cut-off, every frequency is a node.

    Args:
        approximant: The name of an aligned-spin model of black holes with only the (2,2) mode, in any letter
            case.
        frequencies: Evenly spaced frequencies in Hz, each a whole multiple of their spacing.
        lightest: The lowest chirp mass that will be asked for, in solar masses. It sets the spacing of the
            nodes.
        interpolate: If false, every frequency is a node, and there is no attribute `interpolation`.
        strict: If false, a binary at which LAL fails gives zeros and does not raise `InputError`.

    Attributes:
        nodes: The frequencies at which waveforms are computed.
        interpolation: The matrix, with shape `(frequencies, nodes)`, that takes a waveform from the nodes to
            every frequency by a quintic spline.
        phase_multiple: The `m`, 2 or -2, for which the orbital phase multiplies a waveform by
            `exp(i m phase)`.
    """

    def __init__(
        self,
        approximant: str,
        frequencies: np.ndarray,
        lightest: float,
        interpolate: bool = True,
        strict: bool = True,
    ) -> None:
        self.approximant, self._strict = approximant, strict
        self.frequencies = frequencies
        self._model = _aligned_spin_model(approximant)
        self._step = float(frequencies[1] - frequencies[0])
        self.phase_multiple = self._probe_phase_multiple()
        self.nodes, self._generate = frequencies, self._everywhere
        if interpolate:
            self._thin(lightest)

    def _thin(self, lightest: float) -> None:
        """Choose the nodes, and fall back on every frequency if interpolation between them is poor."""
        frequencies = self.frequencies
        self.nodes = frequencies[_node_indices(frequencies, lightest)]
        self.interpolation = make_interp_spline(self.nodes, np.eye(len(self.nodes)), k=5)(frequencies)
        self._sequence = lal.CreateREAL8Vector(len(self.nodes))
        self._sequence.data = self.nodes
        self._generate = self._at_nodes
        if not self._interpolates(lightest):
            self.nodes, self.interpolation = frequencies, np.eye(len(frequencies))
            self._generate = self._everywhere

    def __call__(self, parameters: Parameters) -> np.ndarray:
        """The face-on `h+` at zero phase and the reference distance, with shape `(binaries, nodes)`.

        Args:
            parameters: At least the `INTRINSIC` parameters of each binary.
        """
        return self._each(self._generate, parameters, len(self.nodes))

    def exact(self, parameters: Parameters) -> np.ndarray:
        """The waveforms of `__call__` at every frequency, computed by LAL without interpolation."""
        return self._each(self._everywhere, parameters, len(self.frequencies))

    def _each(self, generate: Callable[..., np.ndarray], parameters: Parameters, size: int) -> np.ndarray:
        masses = component_masses(parameters["chirp_mass"], parameters["mass_ratio"])
        binaries = np.column_stack([*masses, parameters["chi_1"], parameters["chi_2"]])
        waveforms = []
        with quiet_lal():
            for binary in binaries.tolist():
                try:
                    waveforms.append(generate(*binary))
                except RuntimeError as error:
                    total_mass = (binary[0] + binary[1]) * SOLAR_MASS_SECONDS
                    if self._strict and total_mass * self.frequencies[0] < _OVER:
                        source = "masses {:.1f} + {:.1f} with spins {:.2f}, {:.2f}".format(*binary)
                        raise InputError(
                            f"{self.approximant} fails at {source} ({error}); narrow the prior"
                        ) from None
                    waveforms.append(np.zeros(size, complex))
        return np.array(waveforms)

    def _at_nodes(self, mass_1: float, mass_2: float, chi_1: float, chi_2: float) -> np.ndarray:
        plus, _ = lalsim.SimInspiralChooseFDWaveformSequence(
            0.0, mass_1 * lal.MSUN_SI, mass_2 * lal.MSUN_SI, 0.0, 0.0, chi_1, 0.0, 0.0, chi_2,
            REFERENCE_FREQUENCY, _METRES, 0.0, None, self._model, self._sequence,
        )  # fmt: skip
        return plus.data.data

    def _everywhere(self, mass_1: float, mass_2: float, chi_1: float, chi_2: float) -> np.ndarray:
        return self._polarisations((mass_1, mass_2, chi_1, chi_2), 0.0, 0.0)[0]

    def _polarisations(self, binary: tuple[float, ...], tilt: float, phase: float) -> np.ndarray:
        mass_1, mass_2, chi_1, chi_2 = binary
        low, high = float(self.frequencies[0]), float(self.frequencies[-1])
        both = lalsim.SimInspiralChooseFDWaveform(
            mass_1 * lal.MSUN_SI, mass_2 * lal.MSUN_SI, 0.0, 0.0, chi_1, 0.0, 0.0, chi_2,
            _METRES, tilt, phase, 0.0, 0.0, 0.0,
            self._step, low, high + self._step, REFERENCE_FREQUENCY, None, self._model,
        )  # fmt: skip
        result = np.zeros((2, len(self.frequencies)), complex)
        for row, series in zip(result, both, strict=True):
            band = series.data.data[round(low / self._step) :][: len(row)]
            row[: len(band)] = band
        return result

    def _probe_phase_multiple(self) -> int:
        """Measure the `m` in `exp(i m phase)`, and refuse a model whose shape depends on its orientation."""
        binary, tilt, phase = (30.0, 10.0, 0.3, -0.2), 1.0, 0.4
        try:
            with quiet_lal():
                face_on = self._everywhere(*binary)
                tilted = self._polarisations(binary, tilt, phase)
        except RuntimeError as error:
            raise InputError(
                f"LAL cannot make {self.approximant} here ({error}): it may need data files"
            ) from error
        expected = np.outer([(1 + np.cos(tilt) ** 2) / 2, -1j * np.cos(tilt)], face_on)
        for multiple in (2, -2):
            if _relative_error(expected * np.exp(1j * multiple * phase), tilted) < 1e-4:
                return multiple
        raise InputError(
            f"{self.approximant} is not a (2,2)-only model in LAL's phase convention, so its "
            f"phase cannot be marginalised; {_ADVICE}"
        )

    def _interpolates(self, lightest: float) -> bool:
        """Whether the nodes reproduce LAL's full waveform for the longest and a short signal."""
        extremes = {
            "chirp_mass": lightest * np.array([1.0, 1.0, 3.0]),
            "mass_ratio": np.array([1.0, 0.2, 0.5]),
            "chi_1": np.array([0.8, 0.8, -0.5]),
            "chi_2": np.array([0.8, 0.0, 0.5]),
        }
        # LAL cannot evaluate this model at a list of chosen frequencies.
        try:
            pairs = zip(self(extremes) @ self.interpolation.T, self.exact(extremes), strict=True)
        except InputError:
            return False
        return all(_relative_error(*pair) < _INTERPOLATION_TOLERANCE for pair in pairs)


def approximant_name(name: str) -> str:
    """LAL's spelling of a frequency-domain approximant that is named in any letter case.

    Raises:
        InputError: If LAL has no such model, or it is not an aligned-spin model of black holes without higher
            modes.
    """
    return lalsim.GetStringFromApproximant(_aligned_spin_model(name))


def _aligned_spin_model(name: str) -> int:
    """LAL's number for a model, which is refused if its name or its registry entry rules it out."""
    known = {
        lalsim.GetStringFromApproximant(model): model
        for model in range(lalsim.NumApproximants)
        if lalsim.SimInspiralImplementedFDApproximants(model)
    }
    spelt = find_approximant(name, known, f"{name} is not a frequency-domain approximant of LAL")
    with quiet_lal():
        aligned = (
            lalsim.SimInspiralGetSpinSupportFromApproximant(known[spelt]) == lalsim.SIM_INSPIRAL_ALIGNEDSPIN
        )
    require(aligned, f"{name} is not an aligned-spin model; {_ADVICE}")
    require("HM" not in spelt, f"{name} has higher modes, so its phase cannot be marginalised; {_ADVICE}")
    require(not re.search("Tid|NSBH|v4T", spelt), f"{name} is a model of neutron stars; {_ADVICE}")
    return known[spelt]


def _node_indices(frequencies: np.ndarray, lightest: float) -> np.ndarray:
    """The indices of the frequencies that serve as nodes.

    A waveform's phase turns once in `1 / duration` Hz, where the duration is the time from that frequency to
    the merger. The added `3 / f` seconds cover the merger and ringdown of heavier binaries.
    """
    step, last = frequencies[1] - frequencies[0], len(frequencies) - 1
    indices = [0]
    while indices[-1] < last:
        frequency = frequencies[indices[-1]]
        duration = 1.2 * chirp_time(lightest, frequency) + 3 / frequency
        indices.append(indices[-1] + max(1, int(1 / (_NODES_PER_CYCLE * duration * step))))
    return np.minimum(indices, last)


def _relative_error(value: np.ndarray, truth: np.ndarray) -> float:
    return float(np.linalg.norm(value - truth) / np.linalg.norm(truth))
