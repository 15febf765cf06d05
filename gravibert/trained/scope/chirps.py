"""Makes templates for any protocol from a stored table, without LAL.

For a given mass ratio and spins, a waveform only stretches in time and amplitude with the total mass `M`. One
table with time in units of `M` therefore gives templates of every mass. Ours has the amplitude and phase of
SEOBNRv4 for 99 shapes: 9 mass ratios from 0.05 to 1, each with 11 equal aligned spins from -0.95 to 0.95. It
runs from 60,000 `M` before the merger to 120 `M` after it.
"""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gravibert.data.cache.placement import MERGER_FRACTION
from gravibert.physics import noise
from gravibert.physics.conversions import SOLAR_MASS_SECONDS
from gravibert.settings import Protocol

#: The file that holds the table. `make chirps` writes it.
TABLE = Path(__file__).parents[1] / "models" / "chirps.npz"

#: How long SEOBNRv4 goes on after the merger, in units of `M`. Under `protocol=paper`, the padding begins
#: there.
RINGDOWN = 387

# The training range of masses is widened by this factor, so that a source on its edge has templates on both
# sides.
_MASS_SLACK = 1.03
# The templates outside the training range reach this factor beyond its masses.
_BEYOND = 3
# The chirp mass of two equal masses, divided by one of them.
_EQUAL_MASS_CHIRP = 2**-0.2
# The least number of sources that `spread` draws, so that a narrow range is covered too.
_MIN_DRAWS = 200
# The most samples that the waveforms of one `spread` may have together. A long window gets fewer sources.
_MAX_SAMPLES = 2**23


class Sources(NamedTuple):
    """Binaries whose waveforms the table can give.

    Attributes:
        shapes: Each binary's row in the table, which sets its mass ratio and spin.
        total_masses: Each binary's total mass, in solar masses.
    """

    shapes: NDArray[np.int64]
    total_masses: NDArray[np.float64]

    @property
    def masses(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The heavier and the lighter mass of each binary, in solar masses."""
        mass_1 = self.total_masses / (1 + table()["mass_ratios"][self.shapes])
        return mass_1, self.total_masses - mass_1

    @property
    def chirp_masses(self) -> NDArray[np.float64]:
        """The chirp mass of each binary, in solar masses."""
        return self.total_masses * _chirp_share(self.shapes)

    @property
    def time_units(self) -> NDArray[np.float64]:
        """Each total mass as a time, `G M / c^3`, in seconds. It is the table's unit of time."""
        return self.total_masses * SOLAR_MASS_SECONDS

    def take(self, rows: NDArray[np.int64] | NDArray[np.bool_]) -> "Sources":
        """The binaries that an array of indices or a mask selects."""
        return Sources(self.shapes[rows], self.total_masses[rows])


@cache
def table() -> dict[str, NDArray[np.float64]]:
    """The arrays of the table, which are read once.

    Returns:
        `times` in units of `M`, the `mass_ratios` and `spins` of the shapes, and their `amplitudes` and
            `phases` with shape `(shapes, times)`.
    """
    with np.load(TABLE) as file:
        return dict(file)


def _chirp_share(shapes: NDArray[np.int64]) -> NDArray[np.float64]:
    """The chirp mass divided by the total mass, `q^(3/5) / (1 + q)^(6/5)`."""
    ratio = table()["mass_ratios"][shapes]
    return ratio**0.6 / (1 + ratio) ** 1.2


def spread(protocol: Protocol, inside: bool, seed: int = 0) -> Sources:
    """Sources that cover the protocol's ranges of mass and spin evenly, or the region around them.

    Inside the ranges, light sources lie closer together, because their many cycles tell them apart. Each
    shape is also included at its highest mass.

    Args:
        protocol: The ranges, and the length of a window.
        inside: Whether to give the sources inside the ranges, or those outside.
        seed: The seed of the quasi-random sequence.
    """
    ratios, spins = table()["mass_ratios"], table()["spins"]
    lowest_ratio = ratios[ratios <= protocol.min_mass_ratio].max(initial=ratios.min())
    highest_spin = spins[spins >= protocol.spin_max].min(initial=spins.max())
    trained = (ratios >= lowest_ratio) & (abs(spins) <= highest_spin)
    choices = np.flatnonzero(trained | (not inside))
    lightest, heaviest = protocol.mass_min / _MASS_SLACK, protocol.mass_max * _MASS_SLACK
    # The sources are spread evenly in the chirp mass to this `power`, with `density` of them in each unit.
    reach, power, density = (1, -0.4, 4550) if inside else (_BEYOND, 0.2, 300)
    ends = (np.array([lightest / reach, heaviest * reach]) * _EQUAL_MASS_CHIRP) ** power
    count = min(max(math.ceil(density * np.ptp(ends)), _MIN_DRAWS), _MAX_SAMPLES // protocol.samples)
    draws = torch.quasirandom.SobolEngine(2, scramble=True, seed=seed).draw(count).double().numpy()
    shapes = choices[(draws[:, 0] * len(choices)).astype(int)]
    totals = np.interp(draws[:, 1], [0, 1], ends) ** (1 / power) / _chirp_share(shapes)
    if inside:
        shapes = np.concatenate([shapes, choices])
        totals = np.concatenate([totals, protocol.mass_max * (1 + ratios[choices])])
    mass_1, mass_2 = Sources(shapes, totals).masses
    within = trained[shapes] & (mass_1 <= heaviest) & (mass_2 >= lightest)
    return Sources(shapes, totals).take(within == inside)


def waveforms(sources: Sources, protocol: Protocol, fade: bool) -> Iterator[tuple[Tensor, float]]:
    """Yield the waveform of each source, placed in the window as a training signal would be.

    Args:
        sources: The binaries.
        protocol: The window, and the rule that places a waveform in it.
        fade: Whether the amplitude rises from zero over the first two cycles.

    Yields:
        The complex `h+ + i hx`, scaled to a peak amplitude of about 1, and the time of the merger in seconds
            from the window's start.
    """
    nodes, amplitudes, phases = (table()[name] for name in ("times", "amplitudes", "phases"))
    times = np.arange(protocol.samples) / protocol.sample_rate
    for shape, unit in zip(sources.shapes, sources.time_units, strict=True):
        merger = _merger(shape, unit, protocol)
        amplitude = np.interp(times, merger + unit * nodes, amplitudes[shape], left=0, right=0)
        phase = np.interp(times, merger + unit * nodes, phases[shape]).astype(np.float32)
        if fade:
            amplitude *= np.sin(np.minimum((phase - phase[0]) / 8, np.pi / 2)) ** 2
        wave = torch.complex(torch.from_numpy(np.cos(phase)), torch.from_numpy(np.sin(phase)))
        yield wave * torch.from_numpy(amplitude).float(), merger


def templates(sources: Sources, protocol: Protocol, whitening: Tensor) -> tuple[Tensor, NDArray[np.float64]]:
    """Make the templates of a matched-filter search for these sources.

    Under `protocol=blind` they fade in, since the step at the window's edge would otherwise decide which
    template fits a heavy source best. Under `protocol=paper`, such a source is too short to be faded.

    Args:
        sources: The binaries.
        protocol: The window, and the rule that places a waveform in it.
        whitening: The filter from `noise.whitening_filter`.

    Returns:
        The whitened spectra, with unit norm and the merger at time 0, and the time in seconds at which the
            protocol would put each merger.
    """
    spectra = torch.empty(len(sources.shapes), len(whitening), dtype=torch.complex64)
    mergers, frequencies = np.empty(len(spectra)), torch.arange(len(whitening)) / protocol.duration
    for row, (wave, merger) in enumerate(waveforms(sources, protocol, fade=not protocol.padded)):
        spectra[row], mergers[row] = torch.fft.fft(wave)[: len(whitening)], merger
    spectra *= noise.phase_ramp(-torch.from_numpy(mergers).float(), torch.zeros(1), frequencies)
    spectra *= whitening / whitening.max()
    return spectra.div_(noise.optimal_snr(spectra)[:, None]), mergers


def _merger(shape: int, unit: float, protocol: Protocol) -> float:
    """The time of the merger, in seconds from the window's start.

    Under `protocol=paper`, a waveform starts at the highpass frequency, unless it would then outlast the
    window.
    """
    if not protocol.padded:
        return MERGER_FRACTION * protocol.duration
    nodes = table()["times"]
    frequencies = np.gradient(table()["phases"][shape], nodes) / (2 * np.pi * unit)
    start = np.interp(protocol.highpass, frequencies[nodes < 0], nodes[nodes < 0])
    return max(min(-start * unit, protocol.duration - RINGDOWN * unit), 0)
