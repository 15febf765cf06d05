"""The files that an analysis or a prediction leaves."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bilby
import numpy as np
import pandas as pd

from gravibert.errors import require
from gravibert.events.analysis import Analysis
from gravibert.events.inputs import Event
from gravibert.events.model import PARAMETERS
from gravibert.events.prediction import Prediction
from gravibert.events.priors import constraints
from gravibert.files import atomic, buffered, stamp, write_json
from gravibert.report.event import write_event_report

SUMMARY = "summary.json"
PREDICTION_FILES = "posterior.csv", "result.hdf5", "report.html", SUMMARY
ANALYSIS_FILES = "surrogate.npz", *PREDICTION_FILES

_FAINT = 5.0
"""Below this ln B, noise alone explains the data about as well as a signal does."""


def write_analysis(folder: Path, event: Event, analysis: Analysis, settings: dict[str, Any]) -> None:
    summary, samples = summarise(event, analysis), analysis.samples
    summary["settings"] = settings
    analysis.flex.surrogate.save(folder / "surrogate.npz", settings)
    noise = event.segment.noise_log_likelihood
    evidence = {
        "use_ratio": True,
        "log_bayes_factor": summary["log_bayes_factor"],
        "log_noise_evidence": noise,
        "log_evidence": summary["log_bayes_factor"] + noise,
        "log_evidence_err": summary["log_bayes_factor_error"],
        "num_likelihood_evaluations": summary["likelihood_calls"],
    }
    label = "flex" if summary["converged"] else "flex_unconverged"
    _write_samples(folder, event, samples, summary, label=label, sampler="flex", **evidence)
    best_fit = analysis.model.likelihood.signal(samples.loc[samples["log_likelihood"].idxmax()].to_dict())
    _write_summary(folder, event, samples, summary, best_fit)


def write_prediction(folder: Path, event: Event, prediction: Prediction, settings: dict[str, Any]) -> None:
    """Without an answer there are no files of samples: the network's would mean nothing."""
    summary = _about(event, prediction.reason, prediction.samples, prediction.notes, prediction.seconds)
    summary |= {"snr": prediction.snr, "settings": settings}
    if prediction.samples is not None:
        _write_samples(folder, event, prediction.samples, summary, label="gravibert", sampler="gravibert")
    _write_summary(folder, event, prediction.samples, summary, prediction.verdict.best_fit)


def summarise(event: Event, analysis: Analysis) -> dict[str, Any]:
    posterior = analysis.flex.posterior
    notes = [str(edge) for edge in analysis.edges if edge.touched]
    if posterior.log_evidence < _FAINT:
        notes.append(
            f"ln B is only {posterior.log_evidence:.1f}, so the data show no clear signal at this time"
        )
    return {
        **_about(event, analysis.reason, analysis.samples, notes, analysis.seconds),
        **analysis.flex.record(),
        "converged": analysis.reason is None,
        "likelihood_calls": analysis.likelihood_calls,
        "waveform_calls": analysis.waveform_calls,
        "warm_start": analysis.warm,
        "log_bayes_factor": posterior.log_evidence,
        "log_bayes_factor_error": posterior.log_evidence_error,
        "sampled": list(analysis.flex.surrogate.names),
    }


def _about(
    event: Event, reason: str | None, samples: pd.DataFrame | None, notes: list[str], seconds: float
) -> dict[str, Any]:
    """Where there is no answer, there is a `reason` in place of `parameters`."""
    segment = event.segment
    return {
        **stamp("event-summary"),
        "gps": event.gps,
        "detectors": list(segment.detectors),
        **({"reason": reason} if reason or samples is None else {"parameters": intervals(samples)}),
        "notes": notes,
        "sampling_seconds": seconds,
        "segment": {
            "start": segment.start_time,
            "duration": segment.duration,
            "band": segment.frequencies[[0, -1]].tolist(),
        },
        "prior": {name: repr(prior) for name, prior in event.priors.items()},
        "injection": event.truth,
    }


def intervals(samples: pd.DataFrame) -> dict[str, dict[str, float]]:
    """The median and the central 90% of each parameter."""
    quantiles = samples.drop(columns="log_likelihood", errors="ignore").quantile(np.array([0.05, 0.5, 0.95]))
    return {
        name: dict(zip(("lower", "median", "upper"), quantiles[name].tolist(), strict=True))
        for name in quantiles
    }


def _write_samples(
    folder: Path, event: Event, samples: pd.DataFrame, summary: dict[str, Any], **more: Any
) -> None:
    """`more` goes to bilby's `Result`."""
    names = [name for name in PARAMETERS if name in samples]
    result = bilby.result.Result(
        search_parameter_keys=[name for name in names if not event.priors[name].is_fixed],
        fixed_parameter_keys=[name for name in names if event.priors[name].is_fixed],
        constraint_parameter_keys=list(constraints(event.priors)),
        priors=bilby.core.prior.PriorDict(dict(event.priors)),
        injection_parameters=event.truth,
        meta_data={"gravibert": json.dumps(summary)},
        posterior=samples,
        sampling_time=summary["sampling_seconds"],
        **more,
    )
    result.outdir = "."  # bilby would record where this user's files lie
    with atomic(folder / "posterior.csv") as partial:
        samples.to_csv(partial, index=False)
    with TemporaryDirectory() as scratch, buffered(folder / "result.hdf5") as buffer:
        result.save_to_file(f"{scratch}/result.hdf5", outdir=scratch, extension="hdf5")
        pickled = any(Path(scratch).glob("*.pkl"))  # which is all that bilby does about a failure
        require(not pickled, f"bilby could not write in {scratch}")
        buffer.write(Path(scratch, "result.hdf5").read_bytes())


def _write_summary(
    folder: Path,
    event: Event,
    samples: pd.DataFrame | None,
    summary: dict[str, Any],
    best_fit: np.ndarray | None,
) -> None:
    """`summary.json` comes last, and so marks the run as finished."""
    write_event_report(folder / "report.html", summary, samples, event.segment, best_fit)
    write_json(folder / SUMMARY, summary)
