"""One event, from settings to a folder of results."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gravibert.console import print_table
from gravibert.errors import GravibertError
from gravibert.events.analysis import analyse
from gravibert.events.inputs import Event, load_event
from gravibert.events.outputs import OUTPUTS, SUMMARY, write_outputs
from gravibert.events.settings import Infer
from gravibert.files import check_stamp, digest
from gravibert.folder import claim, is_finished
from gravibert.report.event import interval_rows

log = logging.getLogger(__name__)

_CHECKPOINT = "checkpoint.npz"


def infer(settings: Infer) -> dict[str, Any]:
    """Analyse the event, or find it done, and return `summary.json`. Raises if that holds no answer."""
    event = load_event(settings)
    record = _essential(settings, event)
    folder = Path(
        settings.run_dir or Path(settings.runs_dir) / f"event-{event.gps:.0f}-{digest(record)}"
    ).expanduser()
    if is_finished(folder, record, OUTPUTS):
        log.info("%s is already finished", folder)
    else:
        with claim(folder, record):
            _analyse_into(folder, event, settings, record)
    summary = json.loads((folder / SUMMARY).read_bytes())
    check_stamp(summary, folder / SUMMARY, "event-summary")
    if not summary["converged"]:
        raise GravibertError(f"no answer: {summary['reason']} (see {folder / 'report.html'})")
    print_table(interval_rows(summary), f"ln B = {summary['log_bayes_factor']:.2f}")
    for note in summary["notes"]:
        log.info("Note: %s", note)
    log.info("Report: %s", folder / "report.html")
    return summary


def _analyse_into(folder: Path, event: Event, settings: Infer, record: dict[str, Any]) -> None:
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
    )
    write_outputs(folder, event, analysis, record)
    (folder / _CHECKPOINT).unlink()


def _essential(settings: Infer, event: Event) -> dict[str, Any]:
    """What decides the result. Files count by name and content, so that their folder may move."""
    record = {key: value for key, value in asdict(settings).items() if key not in ("run_dir", "runs_dir")}
    for key in "strain", "psd":
        record[key] = [Path(name).name for name in record[key]]
    return record | {"prior": settings.prior and Path(settings.prior).name, "files": event.files}
