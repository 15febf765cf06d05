"""Mergers from an event's default prior, as LIGO and Virgo would record them. Each batch is new.

Nearly all that this prior lets one detect is heavy and faint. So training draws are *tilted* towards light
and loud sources, and each carries its tilt, by which the loss is weighted back to the prior.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.integrate import cumulative_trapezoid
from torch import Tensor
from torch.nn import functional as F

from gravibert.data.corpus import PARTS, Batch, Examples, Part, Rows
from gravibert.data.lvk.conditions import Conditions, Observatories
from gravibert.data.lvk.window import BAND, DURATION, FREQUENCIES, MERGER, RATE, crop, cut_windows
from gravibert.physics import noise
from gravibert.physics.binaries import draw_binaries, prior_weights
from gravibert.physics.detectors import Direction, Network
from gravibert.physics.parameters import BOUNDS, DETECTORS
from gravibert.physics.templates import INTRINSIC, REFERENCE_DISTANCE, Templates, derived
from gravibert.settings import Data

_GROUP = 32  # signals that share their observing conditions
_CANDIDATES = 4096  # sources that a group is chosen from
_ORIENTATIONS = 200_000  # directions and orientations, drawn once
# Optimal SNRs are drawn from `_FAINTEST` to `_LOUDER * max_snr`. Almost no other source is observed in range:
# noise lifts few fainter ones, and even a poor PSD dims no louder one that far.
_FAINTEST = 3.0
_LOUDER = 1.65
_BANDS = 24  # frequency bands over which a candidate's SNR is summed


def log_tilt(chirp_mass: Tensor, snr: Tensor) -> Tensor:
    """The logarithm of how much more often than under the prior a source is drawn for training.

    The tilt is `(1 + (90 / Mc)^4) (SNR / 7)^k`, with `k = 5` below an SNR of 7 and `k = 2.6` above. It stops
    growing at an SNR of 40.

    Args:
        chirp_mass: `Mc`, in detector-frame solar masses.
        snr: The optimal network SNR.
    """
    loudness = (snr.clamp(max=40) / 7).log()
    return (90 / chirp_mass).pow(4).log1p() + torch.minimum(2.6 * loudness, 5 * loudness)


class _Bank(NamedTuple):
    intrinsic: np.ndarray  # (n, INTRINSIC)
    waveforms: Tensor  # (n, 2, nodes)
    power: np.ndarray  # (n, bands)


class _Sources(NamedTuple):
    binary: np.ndarray  # rows of the bank
    orientation: np.ndarray  # rows of the orientations
    distance: np.ndarray
    snr: np.ndarray


class Mergers(Part):
    """One part of the simulated data set. A batch's parameters are those of `BOUNDS`, then `log_tilt`.

    Args:
        part: `train`, `val` or `test`. The test part is not tilted, so it follows the prior itself.
        count: The number of signals. For `train`, it is also the number of waveforms that they share.
        observatories: Draws the detectors and their noise.
        settings: The approximant, the seed and the range of SNRs.
    """

    def __init__(self, part: str, count: int, observatories: Observatories, settings: Data) -> None:
        assert settings.observing is not None
        self.count, self.observatories, self.tilted = count, observatories, part != "test"
        self.key = settings.protocol.seed, PARTS.index(part)
        self.binaries = count if part == "train" else min(20 * count, settings.protocol.count)
        self.templates = Templates(settings.approximant, FREQUENCIES[BAND], BOUNDS["chirp_mass"][0])
        self.whitening = 2 / RATE * torch.from_numpy(observatories.typical[::DURATION])
        self._interpolation = F.pad(torch.from_numpy(self.templates.interpolation.T).float(), (BAND.start, 1))
        self._snrs = np.geomspace(_FAINTEST, settings.observing.max_snr * _LOUDER, 512)
        density = self._snrs**-4 * np.exp(self._log_tilt(np.array(np.inf), self._snrs))
        self._fainter = cumulative_trapezoid(density, self._snrs, initial=0)

    def __len__(self) -> int:
        return self.count

    def batch(self, rows: Rows, fresh: np.random.Generator | None = None) -> Batch:
        """As many windows as there are `rows`.

        Args:
            rows: The first of them seeds the draw, so the same rows give the same batch.
            fresh: A generator to draw from in place of that seed.
        """
        rng = fresh or np.random.default_rng((*self.key, int(rows[0])))
        sizes = np.diff([*range(0, len(rows), _GROUP), len(rows)]).tolist()
        windows, parameters = zip(*(self._group(size, rng) for size in sizes), strict=True)
        return Batch(torch.cat(windows), torch.cat(parameters), int(rows[0]))

    def prepare(self) -> None:
        """Make the waveforms now, so that a GPU's loader processes share them."""
        _ = self._bank, self._orientations

    def examples(self, count: int) -> Examples:
        """Signals without noise, to which the front end fits its templates.

        Their sources have `chirp_mass`, `mass_ratio`, `chi_eff` and `luminosity_distance`.
        """
        binaries = draw_binaries(count, np.random.default_rng(self.key))
        white = self._on_grid(self._at_nodes(binaries)) * torch.from_numpy(self.observatories.typical)
        white *= noise.phase_ramp(torch.tensor(MERGER), torch.tensor(0.0), _frequencies())
        clean = noise.colour(noise.white_spectrum(crop(white)), self.whitening)
        spin, distance = derived(binaries)["chi_eff"], np.full(count, REFERENCE_DISTANCE)
        sources = np.column_stack([binaries["chirp_mass"], binaries["mass_ratio"], spin, distance])
        return Examples(clean, torch.full((count,), RATE), torch.from_numpy(sources).float())

    def _group(self, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        conditions = self.observatories.draw(rng)
        binary, orientation, distance, snr = self._sources(count, conditions, rng)
        intrinsic, waveforms, _ = self._bank
        gains, delays = (each[orientation][:, conditions.present] for each in self._orientations)
        time, phase = rng.uniform(*BOUNDS["geocent_time"], count), rng.uniform(0, 2 * np.pi, (count, 1))
        arrival, turn, size = (
            torch.from_numpy(each).float()
            for each in (
                MERGER + time[:, None] + delays,
                phase + np.angle(gains),
                np.abs(gains) * REFERENCE_DISTANCE / distance[:, None],
            )
        )
        sensitivity, colour = torch.from_numpy(conditions.sensitivity), torch.from_numpy(conditions.colour)
        white = noise.phase_ramp(arrival, turn, _frequencies()).mul_(
            self._on_grid(waveforms[binary])[:, None]
        )
        parts = torch.view_as_real(white).mul_((size[..., None] * sensitivity)[..., None])  # 4 df is 1
        parts.addcmul_(torch.view_as_real(noise.white_noise(white.shape, rng)), colour[..., None])
        parameters = np.column_stack(
            [intrinsic[binary], distance, time, self._log_tilt(intrinsic[binary, 0], snr)]
        )
        return cut_windows(white, sensitivity, conditions.present), torch.from_numpy(parameters).float()

    def _sources(self, count: int, conditions: Conditions, rng: np.random.Generator) -> _Sources:
        """Draw each binary and orientation as often as the tilted prior puts it within the range of SNRs.

        The SNRs are rough, being summed over a few bands. They only shape the tilt, so that does no harm.
        """
        intrinsic, _, power = self._bank
        binary, orientation = rng.integers([[self.binaries], [_ORIENTATIONS]], size=(2, _CANDIDATES))
        weights = np.add.reduceat((1e-23 * conditions.sensitivity) ** 2, _band_edges()[:-1], axis=1)
        gains = np.abs(self._orientations[0][orientation][:, conditions.present])
        reach = REFERENCE_DISTANCE * np.sqrt(np.sum(gains**2 * (power[binary] @ weights.T), axis=1))
        loudest, faintest = (
            np.interp(reach / distance, self._snrs, self._fainter)
            for distance in BOUNDS["luminosity_distance"]
        )
        mass, ratio = intrinsic[binary, :2].T
        prior = prior_weights(mass, ratio)
        odds = prior * reach**3 * (loudest - faintest) * np.exp(self._log_tilt(mass, np.array(7.0)))
        chosen = rng.choice(_CANDIDATES, count, p=odds / odds.sum())
        snr = np.interp(rng.uniform(faintest[chosen], loudest[chosen]), self._fainter, self._snrs)
        return _Sources(binary[chosen], orientation[chosen], reach[chosen] / snr, snr)

    def _log_tilt(self, chirp_mass: np.ndarray, snr: np.ndarray) -> np.ndarray:
        return self.tilted * log_tilt(torch.from_numpy(chirp_mass), torch.from_numpy(snr)).numpy()

    @cached_property
    def _bank(self) -> _Bank:
        binaries = draw_binaries(self.binaries, np.random.default_rng((*self.key, 0, 1)))
        waveforms, edges = self._at_nodes(binaries), _band_edges()
        middles = self._interpolation[:, (edges[:-1] + edges[1:]) // 2]
        power = (1e23 * waveforms @ middles).square().sum(dim=1).numpy()
        return _Bank(np.column_stack([binaries[name] for name in INTRINSIC]), waveforms, power)

    @cached_property
    def _orientations(self) -> tuple[np.ndarray, np.ndarray]:
        """Isotropic draws of each detector's complex gain and delay."""
        rng = np.random.default_rng((*self.key, 0, 2))
        cos_zenith, cos_tilt, azimuth, psi = rng.uniform(-1, 1, (4, _ORIENTATIONS))
        gains, delays = Network(DETECTORS).gains(
            Direction(cos_zenith, np.pi * azimuth), np.pi * psi, cos_tilt
        )
        return gains.T.copy(), delays.T.copy()

    def _at_nodes(self, binaries: dict[str, np.ndarray]) -> Tensor:
        """Real and imaginary parts, `(n, 2, nodes)`, made a few at a time to spare memory."""
        waveforms = torch.empty(len(binaries["chirp_mass"]), 2, len(self.templates.nodes))
        for start in range(0, len(waveforms), 1000):
            some = self.templates({name: values[start : start + 1000] for name, values in binaries.items()})
            waveforms[start : start + 1000] = torch.view_as_real(torch.from_numpy(some)).mT
        return waveforms

    def _on_grid(self, waveforms: Tensor) -> Tensor:
        return torch.complex(*(1e23 * waveforms @ self._interpolation).mul_(1e-23).unbind(1))


def _band_edges() -> np.ndarray:
    return np.geomspace(BAND.start, len(FREQUENCIES) - 1, _BANDS + 1).round().astype(int)


def _frequencies() -> Tensor:
    return torch.from_numpy(FREQUENCIES).float()
