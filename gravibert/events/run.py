"""One event, from settings to a folder of results."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gravibert.console import print_table
from gravibert.errors import GravibertError
from gravibert.events import outputs, prediction
from gravibert.events.analysis import analyse
from gravibert.events.inputs import Event, fetched, load_event
from gravibert.events.settings import Infer, Predict
from gravibert.files import digest, file_digest, read_stamped
from gravibert.folder import claim
from gravibert.report.event import interval_rows

log = logging.getLogger(__name__)

_CHECKPOINT = "checkpoint.npz"
_INCIDENTAL = "run_dir", "runs_dir", "cache_dir", "event", "checkpoint"


def infer(settings: Infer) -> dict[str, Any]:
    """Analyse the event, or find it done, and return `summary.json`. Raises if that holds no answer."""
    settings = fetched(settings)
    event = load_event(settings)
    record = _essential(settings, event) | {"prior": settings.prior and Path(settings.prior).name}
    if settings.warm_start:  # either start gives the same posterior; a cold one is kept apart to compare
        del record["warm_start"]

    def work(folder: Path) -> None:
        segment = event.segment
        log.info("Analysing %g s of %s at GPS %s", segment.duration, " ".join(segment.detectors), event.gps)
        analysis = analyse(
            segment,
            event.priors,
            settings.approximant,
            settings.flex,
            settings.marginalise,
            settings.seed,
            folder / _CHECKPOINT,
            prediction.load_network() if settings.warm_start else None,
        )
        outputs.write_analysis(folder, event, analysis, record)
        (folder / _CHECKPOINT).unlink()

    folder = _finish(settings, "event", record, outputs.ANALYSIS_FILES, work)
    return _show(folder, "ln B = {log_bayes_factor:.2f}")


def predict(settings: Predict) -> dict[str, Any]:
    """The same, with the network's answer."""
    settings, network = fetched(settings), prediction.load_network(settings.checkpoint)
    event = load_event(settings.as_infer(network.approximant))
    record = _essential(settings, event) | {"network": file_digest(network.checkpoint.path)}

    def work(folder: Path) -> None:
        answer = prediction.predict(event.segment, network, settings.samples, settings.seed)
        outputs.write_prediction(folder, event, answer, record)

    folder = _finish(settings, "predict", record, outputs.PREDICTION_FILES, work)
    return _show(folder, "The network's answer, at an SNR of {snr:.1f}")


def _finish(
    settings: Infer | Predict,
    kind: str,
    record: dict[str, Any],
    files: Sequence[str],
    work: Callable[[Path], None],
) -> Path:
    name = f"{kind}-{settings.event or format(settings.gps, '.0f')}-{digest(record)}"
    folder = Path(settings.run_dir or Path(settings.runs_dir, name)).expanduser()
    with claim(folder, record, files) as unfinished:
        if unfinished:
            work(folder)
        else:
            log.info("%s is already finished", folder)
    return folder


def _show(folder: Path, title: str) -> dict[str, Any]:
    summary = read_stamped(folder / outputs.SUMMARY, "event-summary")
    if "reason" in summary:
        raise GravibertError(f"no answer: {summary['reason']} (see {folder / 'report.html'})")
    print_table(interval_rows(summary), title.format_map(summary))
    for note in summary["notes"]:
        log.info("Note: %s", note)
    log.info("Report: %s", folder / "report.html")
    return summary


def _essential(settings: Infer | Predict, event: Event) -> dict[str, Any]:
    """What decides the result. Files count by name and content, so that their folder may move."""
    record = {key: value for key, value in asdict(settings).items() if key not in _INCIDENTAL}
    for key in "strain", "psd":
        paths = [Path(name).expanduser() for name in record[key]]
        alike = len({path.name for path in paths}) < len(set(paths))  # so that their order still counts
        record[key] = [
            f"{path.name} {file_digest(path)}" if path.is_file() and alike else path.name for path in paths
        ]
    return record | {"files": event.files}
