"""One event, from settings to a folder of results."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gravibert.console import print_table
from gravibert.errors import GravibertError, require
from gravibert.events import outputs, prediction
from gravibert.events.analysis import analyse
from gravibert.events.inputs import Event, load_event, load_for_network
from gravibert.events.sampling import CHECKPOINT
from gravibert.events.settings import EventData, Infer, Predict
from gravibert.report.event import interval_rows
from gravibert.storage.files import digest, file_digest, read_stamped
from gravibert.storage.folder import CONFIG, claim, read_settings

log = logging.getLogger(__name__)

METHOD = 2
"""The version of the analysis. Raise it when the same settings would give another answer than before."""

_INCIDENTAL = "run_dir", "runs_dir", "cache_dir", "event", "checkpoint"


def infer(settings: Infer) -> dict[str, Any]:
    """Analyse an event with FLEX, unless its folder is finished already, and return its `summary.json`.

    Raises:
        GravibertError: If a check rules out an answer. The summary and the report are still written.
    """
    event = load_event(settings)
    record = _essential(settings, event)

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
            checkpoints=folder,
            network=prediction.load_network() if settings.warm_start else None,
            overrule=settings.overrule,
            stated=event.stated,
            candidate=event.candidate,
        )
        outputs.write_analysis(folder, event, analysis, record)
        for checkpoint in folder.glob(CHECKPOINT.format("?" * 10)):
            checkpoint.unlink()

    folder = _finish(settings, "event", record, outputs.ANALYSIS_FILES, work)
    return _show(folder, "ln B = {log_bayes_factor:.2f}")


def predict(settings: Predict) -> dict[str, Any]:
    """As `infer`, with the network's answer in place of FLEX's."""
    network = prediction.load_network(settings.checkpoint)
    event = load_for_network(settings, network)
    record = _essential(settings, event) | {"network": file_digest(network.checkpoint.path)}

    def work(folder: Path) -> None:
        answer = prediction.predict(
            event.segment, network, settings.samples, settings.seed, settings.overrule, event.candidate
        )
        outputs.write_prediction(folder, event, answer, record)

    folder = _finish(settings, "predict", record, outputs.PREDICTION_FILES, work)
    return _show(folder, "The network's answer, at an SNR of {snr:.1f}")


def _finish(
    settings: EventData,
    kind: str,
    record: dict[str, Any],
    files: Sequence[str],
    work: Callable[[Path], None],
) -> Path:
    """The run's folder, once `work` has left these files in it. A folder of other settings is refused."""
    name = f"{kind}-{settings.event or format(record['gps'], '.0f')}-{digest(record)}"
    folder = Path(settings.run_dir or Path(settings.runs_dir, name)).expanduser()
    there = read_settings(folder) if (folder / CONFIG).is_file() else {}
    require(
        "gps" not in there or there.get("method") == METHOD,
        f"{folder} was made by another version of gravibert, whose noise estimate and checks differ;"
        " it is left as it is, so choose another run_dir",
    )
    with claim(folder, record, files) as unfinished:
        if unfinished:
            work(folder)
        else:
            log.info("%s is already finished", folder)
    return folder


def _show(folder: Path, title: str) -> dict[str, Any]:
    """Print a finished run's intervals under `title`, which is formatted with its summary."""
    summary = read_stamped(folder / outputs.SUMMARY, "event-summary")
    if "parameters" in summary:
        print_table(interval_rows(summary), title.format_map(summary))
    for each in summary["overruled"]:
        log.warning("Overruled, the check %s: %s", each["check"], each["cause"])
    for note in summary["notes"]:
        log.info("Note: %s", note)
    if "reason" in summary:
        raise GravibertError(
            f"no answer: {summary['reason']} (the check '{summary['check']}'; see {folder / 'report.html'})"
        )
    log.info("Report: %s", folder / "report.html")
    return summary


def _essential(settings: EventData, event: Event) -> dict[str, Any]:
    """What decides the result. Files count by name and content, so that their folder may move."""
    record = {key: value for key, value in asdict(settings).items() if key not in _INCIDENTAL}
    return {"method": METHOD} | record | event.origin
