"""Calibration: injections drawn from the analysis prior, and their P-P plot. It resumes where it stopped.

python -m experiments.flex.injections [--count 100]

The prior is the authors' (chirp mass 20-100), out to 10 Gpc. Networks of two and three detectors at design
sensitivity take turns. An injection is kept if a fixed template bank finds a network SNR of 10 in its data.
That choice looks at the data alone, so it leaves each posterior, and the P-P plot, as they should be.
"""

import argparse

import numpy as np
import pandas as pd
from bilby.gw.prior import UniformInComponentsChirpMass
from matplotlib import style

from experiments.flex.records import IMAGES, keep, load, measured_analysis
from gravibert.data.segment import Layout
from gravibert.events.injection import add_noise, add_signal, design_curve, silent_segment
from gravibert.events.model import PARAMETERS
from gravibert.events.priors import event_priors
from gravibert.physics.likelihood import Projector, Segment
from gravibert.report.calibration import p_values, pp_figure

GPS = 1126259462.4
NETWORKS = (("H1", "L1"), ("H1", "L1", "V1"))
THRESHOLD = 10.0
PRIORS = event_priors(GPS) | {"chirp_mass": UniformInComponentsChirpMass(20, 100, name="chirp_mass")}


class Survey:
    """Simulates a network's data until the bank finds something."""

    def __init__(self, detectors: tuple[str, ...]) -> None:
        self.silence = silent_segment(detectors, [design_curve(name) for name in detectors], Layout(GPS))
        self.projector = Projector(self.silence, "IMRPhenomD", 20)
        chirp_mass, chi = (grid.ravel() for grid in np.meshgrid(np.geomspace(20, 100, 14), [-0.5, 0, 0.5]))
        bank = {"chirp_mass": chirp_mass, "mass_ratio": np.full(len(chi), 0.7), "chi_1": chi, "chi_2": chi}
        waveforms = self.projector.templates.exact(bank)
        whitened = waveforms * np.sqrt(self.silence.weights)[:, None]
        self.bank = whitened / np.linalg.norm(whitened, axis=-1, keepdims=True)

    def observed_snr(self, segment: Segment) -> float:
        """The best template's peak SNRs near `GPS`, added in quadrature."""
        products = (segment.strain * np.sqrt(segment.weights)).conj()[:, None] * self.bank
        series = np.fft.fft(products, 4096)[..., 2048 - 128 : 2048 + 128]
        return float(np.linalg.norm(np.abs(series).max(axis=-1), axis=0).max())

    def next_event(self, rng: np.random.Generator) -> tuple[Segment, dict[str, float], float]:
        """The data, the source and its optimal SNR."""
        while True:
            source = {name: float(PRIORS[name].rescale(rng.random())) for name in PARAMETERS}
            clean, _ = add_signal(self.projector, source)
            segment = add_noise(clean, rng)
            if self.observed_snr(segment) >= THRESHOLD:
                return segment, source, clean.optimal_snr(clean.strain)


def run(count: int) -> None:
    surveys = [Survey(network) for network in NETWORKS]
    for index in range(count):
        if str(index) not in load("injections"):
            segment, source, snr = surveys[index % 2].next_event(np.random.default_rng([17606, index]))
            analysis, entry = measured_analysis(segment, PRIORS, seed=index)
            ranks = [float(np.mean(analysis.samples[name] < source[name])) for name in PARAMETERS]
            keep(
                "injections",
                str(index),
                entry | {"detectors": len(segment.detectors), "snr": snr, "ranks": ranks},
            )


@style.context("default")
def summarise() -> None:
    """Every injection counts in the plot, converged or not."""
    runs = pd.DataFrame(load("injections").values())
    ranks = pd.DataFrame(runs["ranks"].tolist(), columns=PARAMETERS)
    each, combined = p_values(ranks)
    spread = runs[["snr", "ess_fraction", "cycles", "likelihood_calls", "cpu_seconds"]].agg(
        ["min", "median", "max"]
    )
    counts = {"injections": len(runs), "converged": int(runs["reason"].isna().sum())}
    keep("calibration", "all", counts | {"combined_p": combined, "p": each} | spread.to_dict())
    pp_figure(ranks).savefig(IMAGES / "flex-pp.png", dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    run(parser.parse_args().count)
    summarise()
