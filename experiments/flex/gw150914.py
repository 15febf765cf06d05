"""The reference problem: accuracy and speed of the likelihood, of FLEX, and of nessai beside it.

python -m experiments.flex.gw150914 DATA likelihood seeds nessai nine published
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path
from typing import Any

import bilby
import numpy as np
import pandas as pd

from experiments.flex.records import js_bits, keep, measured_analysis, peak_megabytes
from gravibert.cli import compose
from gravibert.events.parametrisation import SOURCE_PARAMETERS
from gravibert.events.priors.defaults import event_priors
from gravibert.events.settings import Infer
from gravibert.likelihood.aligned import Likelihood, Segment

GPS = 1126259462.4
DETECTORS = ("H1", "L1")


class Reference:
    """GW150914 as bilby analysed it: the segment, the prior and the posterior in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.arrays = folder, dict(np.load(folder / "data.npz"))
        band = (self.arrays["frequencies"] >= 20) & (self.arrays["frequencies"] <= 512)
        strain, psd = (
            np.array([self.arrays[f"{name}_{key}"][band] for name in DETECTORS]) for key in ("strain", "psd")
        )
        self.segment = Segment(
            DETECTORS, self.arrays["frequencies"][band], strain, psd, float(self.arrays["start_time"])
        )
        self.priors = event_priors(GPS, folder / "problem.prior")

    def compare(self, samples: pd.DataFrame) -> dict[str, Any]:
        """How far these samples lie from the reference, and the share of them in its minor mode."""
        truth = pd.read_csv(self.folder / "importance_posterior.csv")
        return {
            "js_bits": {
                name: js_bits(samples[name], truth[name]) for name in SOURCE_PARAMETERS if name in samples
            },
            "minor_mode": float(np.mean(samples["theta_jn"] < np.pi / 2)),
            "peak_megabytes": peak_megabytes(),
        }

    def bilby_likelihood(self, **options: Any) -> bilby.Likelihood:
        """bilby's likelihood of the same data, with these options."""
        detectors = bilby.gw.detector.InterferometerList(DETECTORS)
        for detector in detectors:
            detector.minimum_frequency, detector.maximum_frequency = 20, 512
            detector.set_strain_data_from_frequency_domain_strain(
                self.arrays[f"{detector.name}_strain"], 4096, 4, self.segment.start_time
            )
            detector.power_spectral_density = bilby.gw.detector.PowerSpectralDensity(
                frequency_array=self.arrays["frequencies"], psd_array=self.arrays[f"{detector.name}_psd"]
            )
        generator = bilby.gw.WaveformGenerator(
            duration=4,
            sampling_frequency=4096,
            frequency_domain_source_model=bilby.gw.source.lal_binary_black_hole,
            waveform_arguments={
                "waveform_approximant": "IMRPhenomD",
                "reference_frequency": 20,
                "minimum_frequency": 20,
                "maximum_frequency": 512,
            },
        )
        return bilby.gw.GravitationalWaveTransient(detectors, generator, **options)


def likelihood(reference: Reference) -> None:
    """The error and the speed of our likelihood and of bilby's, at the reference's points."""
    points = pd.read_csv(reference.folder / "likelihood_points.csv")
    ours, theirs = (
        Likelihood(reference.segment, "IMRPhenomD", 20, (GPS - 0.1, GPS + 0.1)),
        reference.bilby_likelihood(),
    )
    columns, rows = (
        {name: points[name].to_numpy() for name in SOURCE_PARAMETERS},
        points[list(SOURCE_PARAMETERS)].to_dict("records"),
    )
    calls = {
        "ours": lambda: ours(columns),
        "bilby": lambda: [theirs.log_likelihood_ratio(dict(row)) for row in rows],
    }
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    errors = {}
    for name in list(calls) * 9:
        began = time.process_time()
        errors[name] = float(np.abs(calls[name]() - points["log_likelihood_ratio"]).max())
        seconds[name].append(time.process_time() - began)
    microseconds = {name: float(np.median(each)) / len(points) * 1e6 for name, each in seconds.items()}
    keep("gw150914", "likelihood", {"largest_error": errors, "microseconds": microseconds})


def seeds(reference: Reference) -> None:
    """The default cycle, with five seeds."""
    for seed in range(1, 6):
        _flex(reference, f"seed {seed}", seed=seed)


def nine(reference: Reference) -> None:
    """The default cycle on the published nine parameters."""
    _flex(reference, "nine", marginalise="distance_phase", seed=1)


def published(reference: Reference) -> None:
    """The cycle with its authors' settings."""
    preset = compose("infer", Infer, "flex=published", "strain=[unused]", f"gps={GPS}")
    _flex(reference, "published", settings=preset.flex, marginalise=preset.marginalise, seed=1)


def nessai(reference: Reference) -> None:
    """Set up well: time, distance and phase marginalised, the sky as zenith and azimuth. Set-up is free."""
    priors = bilby.gw.prior.BBHPriorDict(
        {k: v for k, v in reference.priors.items() if k not in ("ra", "dec")}
    )
    priors["zenith"] = bilby.core.prior.Sine(name="zenith")
    priors["azimuth"] = bilby.core.prior.Uniform(0, 2 * np.pi, name="azimuth", boundary="periodic")
    marginalised = {f"{name}_marginalization": True for name in ("time", "distance", "phase")}
    with tempfile.TemporaryDirectory() as folder:
        table = str(Path(folder) / "distance.npz")
        theirs = reference.bilby_likelihood(
            priors=priors, reference_frame="H1L1", distance_marginalization_lookup_table=table, **marginalised
        )
        began = time.process_time()
        result = bilby.run_sampler(
            theirs, priors, sampler="nessai", nlive=1000, seed=150914, analytic_priors=True,
            use_ratio=True, outdir=folder, save=False, nessai_plot=False,
        )  # fmt: skip
    entry = {
        "log_bayes_factor": result.log_bayes_factor,
        "log_bayes_factor_error": result.log_evidence_err,
        "likelihood_calls": int(result.num_likelihood_evaluations),
        "seconds": result.sampling_time,
        "cpu_seconds": time.process_time() - began,
    }
    keep(
        "gw150914",
        "nessai",
        entry | reference.compare(result.posterior[["chirp_mass", "mass_ratio", "theta_jn"]]),
    )


def _flex(reference: Reference, key: str, **options: Any) -> None:
    analysis, entry = measured_analysis(
        reference.segment, reference.priors, stated=SOURCE_PARAMETERS, **options
    )
    (run,) = analysis.runs
    checks = [cycle.check_ess_fraction for cycle in run.flex.cycles]
    keep("gw150914", key, entry | {"checks": checks} | reference.compare(run.samples))


if __name__ == "__main__":
    steps = {step.__name__: step for step in (likelihood, seeds, nessai, nine, published)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds reference/GW150914")
    parser.add_argument("steps", nargs="+", choices=steps)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gravibert").setLevel(logging.INFO)
    for step in arguments.steps:
        steps[step](Reference(arguments.data / "reference" / "GW150914"))
