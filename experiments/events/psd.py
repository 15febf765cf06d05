"""The noise estimate: are intervals calibrated under it, does it whiten real data, and is it the LVK's?

    python -m experiments.events.psd DATA [coverage whiteness published]

`coverage` fits a merger's amplitude, phase, time, masses and spin to each trial by linear least squares. For
a loud signal that is the posterior, and unlike a sampler it adds no error of its own.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from scipy.stats import norm

from experiments.events.trials import gaussian_noise, o3_curve, recordings
from experiments.flex.records import IMAGES, keep, run_parts
from gravibert.data.segment import Layout, curve_psd, recorded_segment
from gravibert.data.strain.files import read_strain
from gravibert.events.checks.noise import level_of
from gravibert.events.search import delayed
from gravibert.likelihood.aligned import Segment
from gravibert.physics.curves import load_curve
from gravibert.physics.templates import Templates
from gravibert.report.figures import BLUE, ORANGE
from gravibert.storage.files import read_json

GPS, TRIALS, SNR = 1e9, 1000, 20.0
SOURCE = {"chirp_mass": 30.0, "mass_ratio": 0.7, "chi_1": 0.1, "chi_2": 0.1}
PUBLISHED = {
    "H1": ("GW190521", "BayesWave_GW190521_H1.dat"),
    "L1": ("GW190521", "BayesWave_GW190521_L1.dat"),
    "V1": ("GW190521", "BayesWave_GW190521_V1.dat"),
    "V1 in O2": ("GW170814", "GW170814_V1_asd.txt"),
}


def coverage(data: Path) -> None:
    """In Gaussian noise with O3's H1 curve. The signal is added to the segment's spectrum."""
    curve = o3_curve(data, "H1")
    for seconds in 16, 24, 32:
        rng, inside, snrs = np.random.default_rng([11, seconds]), [], []
        for trial in range(TRIALS):
            noise = gaussian_noise("H1", curve, GPS - seconds / 2, seconds, rng, 2048)
            segment = recorded_segment([noise], [], Layout(GPS))
            if not trial:
                exact = replace(segment, psd=curve_psd(curve, segment.frequencies)[None])
                changes = _changes(segment)
                changes *= SNR / exact.optimal_snr(changes[0])
            white, residual = changes * segment.whitening, (segment.strain * segment.whitening)[0]
            covariance = np.linalg.inv((white.conj() @ white.T).real)
            errors = covariance @ (white.conj() @ residual).real
            inside.append(np.abs(errors) < norm.ppf(0.95) * np.sqrt(np.diag(covariance)))
            optimal = np.linalg.norm(white[0])
            snrs.append(optimal + (white[0].conj() @ residual).real / optimal)
        entry = {"in_90": np.mean(inside), "each": np.mean(inside, axis=0).tolist(), "snr": np.mean(snrs)}
        keep("psd", f"{seconds} s", entry | {"snr_error": np.std(snrs) / np.sqrt(TRIALS)})


def whiteness(data: Path) -> None:
    """Each 4 s of the off-source strain in turn, under the estimate from the rest of its file."""
    bands = {"20-50 Hz": (20, 50), "50-128 Hz": (50, 128), "128-460 Hz": (128, 461)}
    for folder in sorted((data / "noise").iterdir()):
        for strain in recordings(folder):
            times = np.arange(strain.start + 2.5, strain.end - 2.5, 4)
            segments = [recorded_segment([strain], [], Layout(time)) for time in times]
            frequencies = segments[0].frequencies
            weights = {
                name: (low <= frequencies) & (frequencies < high) for name, (low, high) in bands.items()
            }
            weights["a chirp"] = segments[0].weights[0] * np.abs(_changes(segments[0])[0]) ** 2
            levels = {
                name: np.mean([level_of((s.strain * s.whitening)[0], 1.0 * w, 4).ratio for s in segments])
                for name, w in weights.items()
            }
            keep("psd", f"{folder.name} {strain.detector}", levels | {"segments": len(segments)})


@style.context("default")
def published(data: Path) -> None:
    """The ratio of the two ASDs, and of a chirp's optimal SNR under them."""
    catalogue, figure = (
        read_json(data / "events/catalogue.json"),
        Figure(figsize=(9, 6), layout="constrained"),
    )
    for axes, (label, (event, name)) in zip(figure.subplots(2, 2).flat, PUBLISHED.items(), strict=True):
        gps, curve = catalogue[event]["gps"], load_curve(f"{data}/psd/{name}")
        strain = read_strain(next((data / "events" / event).glob(f"?-{label[:2]}*.hdf5")), gps)
        ours, theirs = (recorded_segment([strain], curves, Layout(gps)) for curves in ([], [curve]))
        chirp, ratio = _changes(ours)[0], np.sqrt(ours.psd / theirs.psd)[ours.heard & theirs.heard]
        entry = {"asd_ratio_5_50_95": np.percentile(ratio, [5, 50, 95]).tolist()}
        keep(
            "psd",
            f"{event} {label[:2]}",
            entry | {"snr_ratio": ours.optimal_snr(chirp) / theirs.optimal_snr(chirp)},
        )
        for segment, colour, legend in (theirs, ORANGE, "LVK"), (ours, BLUE, "gravibert, from 32 s"):
            heard = segment.heard[0]
            axes.loglog(
                segment.frequencies[heard], segment.psd[0, heard] ** 0.5, color=colour, lw=0.9, label=legend
            )
        axes.set(
            title=f"{event}, {label[:2]}",
            xlabel="Hz",
            ylabel=r"ASD [$1/\sqrt{\mathrm{Hz}}$]",
            ylim=(3e-24, 3e-21),
        )
        axes.set_xticks([20, 50, 100, 200, 500], ["20", "50", "100", "200", "500"])
        axes.set_xticks([], minor=True)
    figure.axes[1].legend()
    figure.savefig(IMAGES / "psd.png", dpi=100)


def _changes(segment: Segment) -> np.ndarray:
    """A chirp, and its derivatives by phase, time, chirp mass, mass ratio and spin."""
    templates = Templates("IMRPhenomD", segment.frequencies, 0, interpolate=False)
    steps = 1e-4 * np.array([[0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1]])
    chirp, *near = templates(dict(zip(SOURCE, (list(SOURCE.values()) + steps).T, strict=True)))
    changes = [
        chirp,
        1j * chirp,
        0.01j * segment.frequencies * chirp,
        *((each - chirp) / 1e-4 for each in near),
    ]
    return delayed(segment, np.array(changes), np.zeros(1))


if __name__ == "__main__":
    run_parts(__doc__, coverage, whiteness, published)
