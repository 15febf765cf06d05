"""Strain series with known contents: Gaussian or real noise, mergers that bilby makes, and glitches."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import bilby
import numpy as np
from scipy import signal

from gravibert.data.strain.files import read_strain
from gravibert.data.strain.series import Strain
from gravibert.physics.curves import Curve, load_curve

RATE = 1024
GLITCHES = "sine-Gaussian", "blip", "pulse", "ringdown", "noise burst", "scattered light"

_SECONDS = 16  # of a waveform, with the merger two seconds before the end
_LOWEST = 12.0


def gaussian_noise(
    detector: str, curve: Curve, start: float, seconds: int, rng: np.random.Generator, rate: int = RATE
) -> Strain:
    """Cut from a longer stretch, so that it is not periodic. It has power down to 9 Hz."""
    frequencies = np.fft.rfftfreq((seconds + 8) * rate, 1 / rate)
    asd = curve.at(frequencies.clip(*curve.band)) * (frequencies >= 9)
    spectrum = asd * (rng.normal(size=len(asd)) + 1j * rng.normal(size=len(asd)))
    values = np.fft.irfft(spectrum) * rate * np.sqrt(seconds + 8) / 2
    return Strain(detector, values[: seconds * rate], start, rate, detector)


@cache
def o3_curve(data: Path, detector: str) -> Curve:
    """A detector's measured noise curve in O3, from the data folder."""
    name = "avirgo_O3actual" if detector == "V1" else f"aligo_O3actual_{detector}"
    return load_curve(f"{data}/psd/{name}.txt")


@cache
def recordings(folder: Path) -> list[Strain]:
    """The strain of every HDF5 file in a folder."""
    return [read_strain(path) for path in sorted(folder.glob("*.hdf5"))]


def merger(
    strains: Sequence[Strain], source: dict[str, float], approximant: str = "IMRPhenomD"
) -> list[Strain]:
    """What each detector records of the source, without noise, by bilby's waveforms and detectors."""
    bilby.core.utils.logger.disabled = True
    recorded = []
    for strain in strains:
        size = _SECONDS * strain.rate
        first = strain.index_of(source["geocent_time"] + 2) - size
        generator = bilby.gw.WaveformGenerator(
            _SECONDS,
            strain.rate,
            frequency_domain_source_model=bilby.gw.source.lal_binary_black_hole,
            waveform_arguments={
                "waveform_approximant": approximant,
                "minimum_frequency": _LOWEST,
                "reference_frequency": 20.0,
            },
        )
        detector = _interferometer(strain.detector, strain.rate)
        detector.set_strain_data_from_zero_noise(strain.rate, _SECONDS, strain.time_of(first))
        spectrum = detector.get_detector_response(generator.frequency_domain_strain(source), source)
        spectrum *= np.clip((generator.frequency_array - _LOWEST) / 4, 0, 1) ** 2
        values = np.pad(np.zeros(len(strain.values)), size)
        values[size + first : 2 * size + first] = np.fft.irfft(spectrum) * strain.rate
        recorded.append(replace(strain, values=values[size:-size]))
    return recorded


@cache
def _interferometer(name: str, rate: int) -> bilby.gw.detector.Interferometer:
    """One for each rate, since bilby keeps the first mask of frequencies that it makes."""
    detector = bilby.gw.detector.get_empty_interferometer(name)
    detector.minimum_frequency = _LOWEST
    return detector


def glitch(strain: Strain, kind: str, time: float, rng: np.random.Generator) -> Strain:
    """One of `GLITCHES` at a GPS time, of arbitrary amplitude. Half of them are not in the checks' bank."""
    t = np.arange(len(strain.values)) / strain.rate + (strain.start - time)
    (frequency, quality), phase = np.exp(rng.uniform(*np.log([(25, 2), (250, 20)]))), rng.uniform(0, 7)
    turning, width = 2 * np.pi * frequency * t + phase, quality / (2 * np.pi * frequency)
    match kind:
        case "sine-Gaussian":
            values = np.exp(-((t / width) ** 2)) * np.cos(turning)
        case "blip":  # a Ricker wavelet
            values = (1 - 2 * (np.pi * frequency * t) ** 2) * np.exp(-((np.pi * frequency * t) ** 2))
        case "pulse":
            values = np.exp(-((t / rng.uniform(0.001, 0.012)) ** 2))
        case "ringdown":
            values = (t > 0) * np.exp(-np.abs(t) / width) * np.sin(turning - phase)
        case "noise burst":
            band = signal.butter(2, [frequency / 1.5, frequency * 1.5], "band", fs=strain.rate, output="sos")
            values = np.exp(-((t / rng.uniform(0.01, 0.06)) ** 2)) * signal.sosfilt(
                band, rng.normal(size=len(t))
            )
        case _:  # an arch in frequency
            top, half = rng.uniform(25, 50), rng.uniform(0.3, 1)
            values = np.exp(-((t / half) ** 4)) * np.cos(2 * np.pi * top * half * np.sin(t / half) + phase)
    return replace(strain, values=1e-22 * values)


def plus(noise: Sequence[Strain], added: Sequence[Strain], gain: float = 1.0) -> list[Strain]:
    """Each series with `gain` times what is to be added to its detector."""
    extra = {each.detector: gain * each.values for each in added}
    return [replace(each, values=each.values + extra.get(each.detector, 0)) for each in noise]
