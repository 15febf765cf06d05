"""The report of a training or evaluation run, as a page and on the terminal."""

from pathlib import Path
from typing import Any

import yaml

from gravibert.console import duration, print_table
from gravibert.errors import require
from gravibert.physics.parameters import UNITS
from gravibert.report import figures
from gravibert.report.calibration import pp_figure
from gravibert.report.page import write_page
from gravibert.report.predictions import Predictions
from gravibert.report.scores import number, table
from gravibert.storage.files import read_stamped

_KINDS = {
    "pretrain": "Pretraining",
    "denoise": "Pretraining on clean signals",
    "regress": "Regression",
    "posterior": "Posterior",
    None: "Evaluation",
}


def read_metrics(folder: Path) -> dict[str, Any]:
    """The `metrics.json` of a finished run."""
    return read_stamped(folder / "metrics.json", "metrics")


def write_report(path: Path, metrics: dict[str, Any], predictions: Predictions) -> None:
    """Write a run's scores, figures and settings as one HTML page."""
    predicted = not predictions.truth.empty
    write_page(
        path,
        "run.html",
        title=_title(metrics),
        metrics=metrics,
        units=_units(metrics),
        table=table(metrics["test"]),
        calibrated=any(column.endswith("_lower90") for column in predictions.estimate),
        curves=figures.loss_curves(metrics["history"]) if metrics["history"] else None,
        scatter=figures.true_against_predicted(predictions) if predicted else None,
        residuals=figures.residuals(predictions) if predicted else None,
        example=None if predictions.example.empty else figures.example_signal(predictions.example),
        pp=None if predictions.ranks.empty else pp_figure(predictions.ranks),
        settings=yaml.safe_dump(metrics["settings"], sort_keys=False),
        duration=duration,
        number=number,
    )


def show(folder: Path) -> None:
    """Print a finished run's scores, and where its report is."""
    metrics = read_metrics(folder)
    print_table(table(metrics["test"]), _title(metrics), _units(metrics))
    print(f"Report: {(folder / 'report.html').resolve()}")


def best_validation(folder: Path, metric: str) -> float | None:
    """A validation metric of a finished run, at the step of `best.ckpt`. None if it was never validated."""
    metrics = read_metrics(folder)
    for row in metrics["history"]:
        if row["step"] == metrics["best_step"]:
            require(metric in row, f"this run has no metric '{metric}'; it has {', '.join(row)}")
            return row[metric]
    return None


def _units(metrics: dict[str, Any]) -> str:
    return (
        UNITS
        if "luminosity_distance" in metrics["test"].get("mae", ()) and "dataset" not in metrics["settings"]
        else ""
    )


def _title(metrics: dict[str, Any]) -> str:
    settings = metrics["settings"]
    kind = _KINDS.get(settings.get("task")) or settings["task"].rpartition(".")[2]
    if dataset := settings.get("dataset"):
        return f"{kind}: {Path(dataset).name if isinstance(dataset, str) else dataset['_target_']}"
    if observing := settings.get("observing"):
        source = "real strain" if observing["strain_dir"] else settings["approximant"]
        return f"{kind}: {source} in LIGO and Virgo"
    source = f"{settings['approximant']} in {Path(settings['detector']).stem}"
    return f"{kind}: {source} at SNR {settings['snr']:g}, {metrics['protocol']} protocol"
