"""Templates for any protocol, made without LAL.

A binary's waveform only stretches with its total mass M. So a table of SEOBNRv4's amplitude and phase, for
99 pairs of mass ratio and spin and with time in units of M, gives templates of every mass.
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

TABLE = Path(__file__).parents[1] / "models" / "chirps.npz"

#: How long SEOBNRv4 goes on after the merger, in units of M. Under `paper`, the padding begins there.
RINGDOWN = 387

_MASS_SLACK = 1.03  # so that a source on the range's edge has templates on either side
_BEYOND = 3  # templates outside the range reach this factor past its masses
_EQUAL_MASS_CHIRP = 2**-0.2  # the chirp mass of two equal masses, over either
_MIN_DRAWS = 200  # so that a narrow range is covered too
_MAX_SAMPLES = 2**23  # of all sources in one spread, which thins that of a long window


class Sources(NamedTuple):
    """Binaries, each as a row of the table and a total mass in solar masses."""

    shapes: NDArray[np.int64]
    total_masses: NDArray[np.float64]

    @property
    def masses(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        mass_1 = self.total_masses / (1 + table()["mass_ratios"][self.shapes])
        return mass_1, self.total_masses - mass_1

    @property
    def chirp_masses(self) -> NDArray[np.float64]:
        return self.total_masses * _chirp_share(self.shapes)

    @property
    def time_units(self) -> NDArray[np.float64]:
        """Each total mass in seconds."""
        return self.total_masses * SOLAR_MASS_SECONDS

    def take(self, rows: NDArray[np.int64] | NDArray[np.bool_]) -> "Sources":
        return Sources(self.shapes[rows], self.total_masses[rows])


@cache
def table() -> dict[str, NDArray[np.float64]]:
    with np.load(TABLE) as file:
        return dict(file)


def _chirp_share(shapes: NDArray[np.int64]) -> NDArray[np.float64]:
    """The chirp mass over the total mass."""
    ratio = table()["mass_ratios"][shapes]
    return ratio**0.6 / (1 + ratio) ** 1.2


def spread(protocol: Protocol, inside: bool, seed: int = 0) -> Sources:
    """Sources spread evenly within the protocol's ranges, or around them.

    Within them, light sources lie closer together, because their many cycles tell them apart, and each
    shape also comes at its highest mass.
    """
    ratios, spins = table()["mass_ratios"], table()["spins"]
    lowest_ratio = ratios[ratios <= protocol.min_mass_ratio].max(initial=ratios.min())
    highest_spin = spins[spins >= protocol.spin_max].min(initial=spins.max())
    trained = (ratios >= lowest_ratio) & (abs(spins) <= highest_spin)
    choices = np.flatnonzero(trained | (not inside))
    lightest, heaviest = protocol.mass_min / _MASS_SLACK, protocol.mass_max * _MASS_SLACK
    reach, power, density = (1, -0.4, 4550) if inside else (_BEYOND, 0.2, 300)  # even in chirp mass**power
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
    """Each source's h+ + i hx, cut to the window as a training signal would be, and its merger's time in s.

    With `fade`, the amplitude rises from zero over the first two cycles.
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
    """Unit-norm whitened spectra with the merger at time 0, and where the protocol puts each merger, in s.

    Under `blind` they fade in, since the step at the window's edge would otherwise decide between the
    templates of a heavy source. Under `paper` such a source is too short for that.
    """
    spectra = torch.empty(len(sources.shapes), len(whitening), dtype=torch.complex64)
    mergers, frequencies = np.empty(len(spectra)), torch.arange(len(whitening)) / protocol.duration
    for row, (wave, merger) in enumerate(waveforms(sources, protocol, fade=not protocol.padded)):
        spectra[row], mergers[row] = torch.fft.fft(wave)[: len(whitening)], merger
    spectra *= noise.phase_ramp(-torch.from_numpy(mergers).float(), torch.zeros(1), frequencies)
    spectra *= whitening / whitening.max()
    return spectra.div_(noise.optimal_snr(spectra)[:, None]), mergers


def _merger(shape: int, unit: float, protocol: Protocol) -> float:
    """Under `paper`, a waveform starts at the highpass, unless it then outlasts the window."""
    if not protocol.padded:
        return MERGER_FRACTION * protocol.duration
    nodes = table()["times"]
    frequencies = np.gradient(table()["phases"][shape], nodes) / (2 * np.pi * unit)
    start = np.interp(protocol.highpass, frequencies[nodes < 0], nodes[nodes < 0])
    return max(min(-start * unit, protocol.duration - RINGDOWN * unit), 0)
