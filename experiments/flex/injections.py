"""Calibration: injections drawn from the analysis prior, and their P-P plot. It resumes where it stopped.

python -m experiments.flex.injections [--count 100]

The prior is the authors' (chirp mass 20-100), out to 10 Gpc. Networks of two and three detectors at design
sensitivity take turns, and so do files of 24 s and 32 s. bilby makes the signals, and each PSD is estimated
from its file. An injection is kept if a fixed template bank finds a network SNR of 10 in its data. That
choice looks at the data alone, so it leaves each posterior, and the P-P plot, as they should be.
"""

import argparse

import numpy as np
import pandas as pd
from bilby.gw.prior import UniformInComponentsChirpMass
from matplotlib import style

from experiments.events.trials import gaussian_noise, merger, plus
from experiments.flex.records import IMAGES, keep, load, measured_analysis
from gravibert.data.segment import Layout, recorded_segment
from gravibert.events.injection import design_curve, silent_segment
from gravibert.events.parametrisation import SOURCE_PARAMETERS
from gravibert.events.priors.defaults import event_priors
from gravibert.events.search import snr_squared
from gravibert.likelihood.aligned import Projector, Segment
from gravibert.report.calibration import p_values, pp_figure

GPS = 1126259462.4
NETWORKS = (("H1", "L1"), ("H1", "L1", "V1"))
THRESHOLD = 10.0
PRIORS = event_priors(GPS) | {"chirp_mass": UniformInComponentsChirpMass(20, 100, name="chirp_mass")}


class Campaign:
    """Simulates a network's data until the bank finds something."""

    def __init__(self, detectors: tuple[str, ...]) -> None:
        self.curves = {name: design_curve(name) for name in detectors}
        self.silence = silent_segment(detectors, list(self.curves.values()), Layout(GPS))
        self.projector = Projector(self.silence, "IMRPhenomD", 20)
        chirp_mass, chi = (grid.ravel() for grid in np.meshgrid(np.geomspace(20, 100, 14), [-0.5, 0, 0.5]))
        bank = {"chirp_mass": chirp_mass, "mass_ratio": np.full(len(chi), 0.7), "chi_1": chi, "chi_2": chi}
        self.bank = self.projector.templates.exact(bank)

    def observed_snr(self, segment: Segment) -> float:
        """The best template's peak SNRs near `GPS`, added in quadrature."""
        powers = snr_squared(segment, segment.strain, self.bank, (-0.125, 0.125))
        return float(powers.amax(dim=-1).sum(dim=-1).max().sqrt())

    def next_event(self, seconds: int, rng: np.random.Generator) -> tuple[Segment, dict[str, float], float]:
        """The data, the source and its optimal SNR. Noise cannot lift an SNR of 4 to the threshold."""
        while True:
            source = {name: float(PRIORS[name].rescale(rng.random())) for name in SOURCE_PARAMETERS}
            if (snr := self.silence.optimal_snr(self.projector.signal(source))) < 4:
                continue
            start = int(GPS) - seconds // 2
            noise = [gaussian_noise(*pair, start, seconds, rng, 2048) for pair in self.curves.items()]
            segment = recorded_segment(plus(noise, merger(noise, source)), [], Layout(GPS))
            if self.observed_snr(segment) >= THRESHOLD:
                return segment.most_sensitive_first(), source, snr


def run(count: int) -> None:
    """Analyse those of the first `count` injections that have no result yet."""
    campaigns = [Campaign(network) for network in NETWORKS]
    for index in range(count):
        if str(index) not in load("injections"):
            seconds, rng = (24, 32)[index // 2 % 2], np.random.default_rng([17607, index])
            segment, source, snr = campaigns[index % 2].next_event(seconds, rng)
            analysis, entry = measured_analysis(segment, PRIORS, seed=index, stated=SOURCE_PARAMETERS)
            entry |= {"detectors": len(segment.detectors), "file_seconds": seconds, "snr": snr}
            if analysis.runs:
                samples = analysis.runs[-1].samples
                entry["ranks"] = [float(np.mean(samples[name] < source[name])) for name in SOURCE_PARAMETERS]
            keep("injections", str(index), entry)


@style.context("default")
def summarise() -> None:
    """Every injection that was sampled counts in the plot, whatever the verdict on it."""
    runs = pd.DataFrame(load("injections").values())
    ranks = pd.DataFrame(runs["ranks"].dropna().tolist(), columns=SOURCE_PARAMETERS)
    each, combined = p_values(ranks)
    spread = runs[["snr", "ess_fraction", "cycles", "likelihood_calls", "cpu_seconds"]].agg(
        ["min", "median", "max"]
    )
    counts: dict[str, float] = {"injections": len(runs), "answered": int(runs["reason"].isna().sum())}
    counts |= {"sampled": len(ranks), "in_90": float(((ranks - 0.5).abs() < 0.45).mean(axis=None))}
    keep("calibration", "all", counts | {"combined_p": combined, "p": each} | spread.to_dict())
    pp_figure(ranks).savefig(IMAGES / "flex-pp.png", dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    run(parser.parse_args().count)
    summarise()
