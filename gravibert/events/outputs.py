"""The files that an analysis or a prediction leaves."""

import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bilby
import numpy as np
import pandas as pd

from gravibert.errors import require
from gravibert.events.analysis import Analysis
from gravibert.events.checks.verdict import Verdict
from gravibert.events.inputs import Event
from gravibert.events.parametrisation import SOURCE_PARAMETERS
from gravibert.events.prediction import Prediction
from gravibert.events.priors.defaults import constraints
from gravibert.report.event import write_event_report
from gravibert.storage.files import atomic, buffered, stamp, write_json

SUMMARY = "summary.json"
"""The file that marks a run as finished."""
PREDICTION_FILES = "posterior.csv", "result.hdf5", "report.html", SUMMARY
"""What `predict` leaves when it has an answer."""
ANALYSIS_FILES = "surrogate.npz", *PREDICTION_FILES
"""What `infer` leaves when it has an answer."""

_PERIODS = {"ra": 2 * np.pi, "phase": 2 * np.pi, "psi": np.pi}
_LEVELS = np.array([0.05, 0.5, 0.95])


def write_analysis(folder: Path, event: Event, analysis: Analysis, settings: dict[str, Any]) -> None:
    """Write the files of `infer`.

    Without an answer there are no samples and no surrogate, since either could be mistaken for one.

    Args:
        settings: The run's record, which the summary and the surrogate store.
    """
    event, samples = replace(event, priors=analysis.priors), analysis.samples
    summary, best_fit = summarise(event, analysis), analysis.fit.signal
    summary["settings"] = settings
    if samples is not None:
        last, noise = analysis.runs[-1], event.segment.noise_log_likelihood
        last.flex.surrogate.save(folder / "surrogate.npz", settings)
        evidence = {
            "use_ratio": True,
            "log_bayes_factor": summary["log_bayes_factor"],
            "log_noise_evidence": noise,
            "log_evidence": summary["log_bayes_factor"] + noise,
            "log_evidence_err": summary["log_bayes_factor_error"],
            "num_likelihood_evaluations": summary["likelihood_calls"],
        }
        _write_samples(folder, event, samples, summary, "flex", **evidence)
        best_fit = last.parametrisation.likelihood.signal(
            samples.loc[samples["log_likelihood"].idxmax()].to_dict()
        )
    _write_summary(folder, event, samples, summary, best_fit)


def write_prediction(folder: Path, event: Event, prediction: Prediction, settings: dict[str, Any]) -> None:
    """Write the files of `predict`. Without an answer there are no files of samples.

    Args:
        settings: The run's record, which the summary stores.
    """
    summary = _about(event, prediction.verdict, prediction.samples, prediction.seconds)
    summary |= {"snr": prediction.snr, "settings": settings}
    if prediction.samples is not None:
        _write_samples(folder, event, prediction.samples, summary, "gravibert")
    _write_summary(folder, event, prediction.samples, summary, prediction.fit.signal)


def summarise(event: Event, analysis: Analysis) -> dict[str, Any]:
    """The content of `summary.json`. Without an answer, `converged` is false and there is no evidence."""
    summary = _about(event, analysis.verdict, analysis.samples, analysis.seconds)
    if flex := analysis.flex:
        summary |= flex.record() | {"sampled": list(flex.surrogate.names)}
        if not analysis.reason:
            summary["log_bayes_factor"] = flex.posterior.log_evidence
            summary["log_bayes_factor_error"] = flex.posterior.log_evidence_error
    return summary | {
        "converged": not analysis.reason and bool(flex and flex.converged),
        "likelihood_calls": analysis.likelihood_calls,
        "waveform_calls": analysis.waveform_calls,
        "warm_start": analysis.warm,
    }


def _about(event: Event, verdict: Verdict, samples: pd.DataFrame | None, seconds: float) -> dict[str, Any]:
    """What both summaries hold. Without an answer, `reason` and `check` stand in place of `parameters`."""
    segment, objection = event.segment, verdict.objection
    return {
        **stamp("event-summary"),
        "gps": event.gps,
        "detectors": list(segment.detectors),
        **(
            {"reason": objection.cause, "check": objection.check}
            if objection
            else {"parameters": intervals(samples)}
        ),
        "overruled": [each._asdict() for each in verdict.overruled],
        "notes": verdict.notes,
        "sampling_seconds": seconds,
        "segment": {
            "start": segment.start_time,
            "duration": segment.duration,
            "band": [float(segment.bands.min()), float(segment.bands.max())],
            "bands": dict(zip(segment.detectors, segment.bands.tolist(), strict=True)),
        },
        "prior": {name: repr(prior) for name, prior in event.priors.items()},
        "injection": event.truth,
    }


def intervals(samples: pd.DataFrame) -> dict[str, dict[str, float]]:
    """The median and the central 90% of each parameter."""
    return {
        name: dict(
            zip(("lower", "median", "upper"), _quantiles(name, column.to_numpy()).tolist(), strict=True)
        )
        for name, column in samples.drop(columns="log_likelihood", errors="ignore").items()
    }


def _quantiles(name: str, values: np.ndarray) -> np.ndarray:
    """The 5%, 50% and 95% values.

    An angle's circle is cut wherever that makes the interval clearly shorter, so an end may lie below 0 or
    above the period.
    """
    plain = np.quantile(values, _LEVELS)
    if not (period := _PERIODS.get(name)):
        return plain
    cuts = np.linspace(0, period, 24, endpoint=False)
    best = min((np.quantile((values - cut) % period + cut, _LEVELS) for cut in cuts), key=np.ptp)
    return best - period * (best[1] // period) if np.ptp(best) < 0.9 * np.ptp(plain) else plain


def _write_samples(
    folder: Path, event: Event, samples: pd.DataFrame, summary: dict[str, Any], sampler: str, **more: Any
) -> None:
    """`more` goes to bilby's `Result`. Overruled checks are named in a column and in the result's label."""
    names = [name for name in SOURCE_PARAMETERS if name in samples]
    overruled = list(dict.fromkeys(each["check"] for each in summary["overruled"]))
    result = bilby.result.Result(
        label="_".join([sampler, "overruled", *overruled]) if overruled else sampler,
        sampler=sampler,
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
        (samples.assign(overruled=" ".join(overruled)) if overruled else samples).to_csv(partial, index=False)
    with TemporaryDirectory() as scratch, buffered(folder / "result.hdf5") as buffer:
        result.save_to_file(f"{scratch}/result.hdf5", outdir=scratch, extension="hdf5")
        pickled = any(Path(scratch).glob("*.pkl"))  # bilby falls back to a pickle, and raises nothing
        require(not pickled, f"bilby could not write in {scratch}")
        buffer.write(Path(scratch, "result.hdf5").read_bytes())


def _write_summary(
    folder: Path,
    event: Event,
    samples: pd.DataFrame | None,
    summary: dict[str, Any],
    best_fit: np.ndarray,
) -> None:
    """`summary.json` comes last, and so marks the run as finished."""
    write_event_report(folder / "report.html", summary, samples, event.segment, best_fit)
    write_json(folder / SUMMARY, summary)
