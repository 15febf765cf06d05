"""Seeded trials for the checks: noise alone, a glitch in one detector, or a merger."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from experiments.events.trials import GLITCHES, gaussian_noise, glitch, merger, o3_curve, plus, recordings
from gravibert.data.segment import Layout, recorded_segment, spectrum_of
from gravibert.data.strain.series import Strain
from gravibert.events.injection import design_curve
from gravibert.events.parametrisation import SOURCE_PARAMETERS
from gravibert.events.priors.defaults import default_priors
from gravibert.likelihood.aligned import Segment

KINDS = "noise", "glitch", "signal"


@dataclass(frozen=True)
class Trial:
    """Strain, the time that a user would give, and what the strain holds."""

    strains: list[Strain]
    gps: float
    about: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Draws:
    """Odd trials lie in real noise, from these folders and GPS times; even ones in 32 s of Gaussian noise."""

    data: Path
    real: Sequence[tuple[Path, float, float]]
    seed: int

    def trial(self, kind: str, index: int, snrs: tuple[float, float] | None = None) -> Trial:
        """The trial of this kind and number. `snrs` replaces the kind's own range of SNRs."""
        rng = np.random.default_rng([self.seed, KINDS.index(kind), index])
        noise = self._real(rng) if index % 2 else self._gaussian(rng)
        if kind == "noise":
            return noise
        snr = float(np.exp(rng.uniform(*np.log(snrs or ((6, 50) if kind == "glitch" else (9, 50))))))
        if kind == "glitch":
            return with_glitch(noise, GLITCHES[index // 2 % len(GLITCHES)], snr, rng)
        return with_merger(noise, _source(noise.gps, rng), snr)

    def _gaussian(self, rng: np.random.Generator) -> Trial:
        """H1 and L1, with O3's curves or those of their design."""
        at_design, gps = rng.random() < 0.5, 1.3e9 + round(rng.uniform(0, 1e5))
        curves = {
            name: design_curve(name) if at_design else o3_curve(self.data, name) for name in ("H1", "L1")
        }
        strains = [gaussian_noise(name, curve, gps - 16, 32, rng) for name, curve in curves.items()]
        return Trial(strains, gps, {"noise": "design" if at_design else "O3"})

    def _real(self, rng: np.random.Generator) -> Trial:
        folder, first, last = self.real[int(rng.integers(len(self.real)))]
        strains = [each for each in recordings(folder) if each.detector != "V1"]
        return Trial(strains, round(rng.uniform(first, last), 2), {"noise": folder.name})


def with_glitch(trial: Trial, kind: str, snr: float, rng: np.random.Generator) -> Trial:
    """At this optimal SNR, in one detector, within 0.1 s of `gps`."""
    row, time = rng.integers(len(trial.strains)), trial.gps + rng.uniform(-0.1, 0.1)
    added = [glitch(trial.strains[row], kind, time, rng)]
    segment, (spectrum,) = _spectra(trial.strains[row : row + 1], added, trial.gps)
    strains = plus(trial.strains, added, snr / segment.optimal_snr(spectrum))
    return Trial(strains, trial.gps, trial.about | {"glitch": kind, "snr": snr})


def with_merger(trial: Trial, source: dict[str, float], snr: float, approximant: str = "IMRPhenomD") -> Trial:
    """At the distance where the true waveform's matched filter reads this network SNR."""
    added = merger(trial.strains, source, approximant)
    segment, spectra = _spectra(trial.strains, added, trial.gps)
    optimal = segment.optimal_snr(spectra)
    from_noise = np.sum(segment.strain.conj() * spectra * segment.weights).real / optimal
    gain = (snr - from_noise) / optimal
    moved = source | {"luminosity_distance": source["luminosity_distance"] / gain}
    return Trial(plus(trial.strains, added, gain), trial.gps, trial.about | {"snr": snr, "source": moved})


def _spectra(noise: list[Strain], added: list[Strain], gps: float) -> tuple[Segment, np.ndarray]:
    segment, layout = recorded_segment(noise, [], Layout(gps)), Layout(gps).within(*noise)
    return segment, np.array([spectrum_of(each, layout, segment.start_time) for each in added])


def _source(gps: float, rng: np.random.Generator) -> dict[str, float]:
    """From the default prior, which favours heavy binaries; or, half the time, log-uniform in chirp mass."""
    priors = default_priors(gps)
    source = {name: float(priors[name].rescale(rng.random())) for name in SOURCE_PARAMETERS}
    if rng.random() < 0.5:
        bounds = priors["chirp_mass"].minimum, priors["chirp_mass"].maximum
        source["chirp_mass"] = float(np.exp(rng.uniform(*np.log(bounds))))
    return source
