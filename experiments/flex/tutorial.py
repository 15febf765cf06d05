"""The problem of bilby's `fast_tutorial.py`, through `sampler="flex"` and through nessai.

python -m experiments.flex.tutorial
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import bilby
import numpy as np
import pandas as pd
from scipy.stats import multivariate_t

from experiments.flex.records import js_bits, keep

NOISE_SEED = 88170235
RECORDING = {"duration": 4.0, "sampling_frequency": 2048.0}
UNKNOWN = {"mass_1": 36.0, "mass_2": 29.0, "luminosity_distance": 2000.0, "theta_jn": 0.4}
SPINS = {"a_1": 0.4, "tilt_1": 0.5, "a_2": 0.3, "tilt_2": 1.0, "phi_12": 1.7, "phi_jl": 0.3}
KNOWN = SPINS | {"ra": 1.375, "dec": -1.2108, "psi": 2.659, "phase": 1.3, "geocent_time": 1126259642.413}
SAMPLERS: dict[str, dict[str, Any]] = {"flex": {}, "nessai": {"nlive": 1000, "nessai_plot": False}}


def problem() -> tuple[bilby.Likelihood, bilby.gw.prior.BBHPriorDict]:
    """A precessing binary in LIGO's design noise. bilby's default prior holds for what is not `KNOWN`."""
    bilby.core.utils.random.seed(NOISE_SEED)
    waveforms = bilby.gw.WaveformGenerator(
        frequency_domain_source_model=bilby.gw.source.lal_binary_black_hole,
        waveform_arguments={
            "waveform_approximant": "IMRPhenomPv2",
            "minimum_frequency": 20,
            "reference_frequency": 50,
        },
        **RECORDING,
    )
    detectors = bilby.gw.detector.InterferometerList(["H1", "L1"])
    detectors.set_strain_data_from_power_spectral_densities(start_time=KNOWN["geocent_time"] - 2, **RECORDING)
    detectors.inject_signal(UNKNOWN | KNOWN, waveform_generator=waveforms)
    priors = bilby.gw.prior.BBHPriorDict()
    for name, value in KNOWN.items():
        priors[name] = value
    return bilby.gw.GravitationalWaveTransient(detectors, waveforms), priors


def sample(sampler: str) -> bilby.result.Result:
    """Record one run, as it is read back from its HDF5 file."""
    likelihood, priors = problem()
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        bilby.run_sampler(
            likelihood, priors, sampler=sampler, seed=1, outdir=folder, save="hdf5", **SAMPLERS[sampler]
        )
        seconds = time.process_time() - began
        result = bilby.read_in_result(Path(folder) / "label_result.hdf5")
    quantiles = result.posterior[result.search_parameter_keys].quantile([0.05, 0.5, 0.95])
    entry = {
        "log_bayes_factor": result.log_bayes_factor,
        "log_bayes_factor_error": result.log_evidence_err,
        "likelihood_calls": int(result.num_likelihood_evaluations),
        "samples": len(result.posterior),
        "cpu_seconds": seconds,
        "quantiles": quantiles.to_dict("list"),
    }
    keep("tutorial", sampler, entry)
    return result


def integrate(samples: pd.DataFrame, size: int = 15_000) -> None:
    """The evidence by plain importance sampling of bilby's own densities, from a Student's t around these."""
    likelihood, priors = problem()
    proposal = multivariate_t(samples.mean(), samples.cov(), df=5, seed=1)
    points = pd.DataFrame(proposal.rvs(size), columns=samples.columns)
    with np.errstate(all="ignore"):
        log_priors = np.array([priors.ln_prob(row) for row in points.to_dict("records")])
    inside = np.isfinite(log_priors)
    log_ratios = [likelihood.log_likelihood_ratio(KNOWN | row) for row in points[inside].to_dict("records")]
    weights = np.zeros(size)
    weights[inside] = np.exp(log_ratios + (log_priors - proposal.logpdf(points))[inside])
    entry = {
        "log_bayes_factor": np.log(weights.mean()),
        "log_bayes_factor_error": weights.std() / weights.mean() / np.sqrt(size),
        "likelihood_calls": len(log_ratios),
    }
    keep("tutorial", "importance", entry)


if __name__ == "__main__":
    ours, theirs = map(sample, SAMPLERS)
    names = ours.search_parameter_keys
    keep(
        "tutorial", "js_bits", {name: js_bits(ours.posterior[name], theirs.posterior[name]) for name in names}
    )
    integrate(ours.posterior[names])
