"""What makes a run this run and no other, and where it goes."""

import re
from pathlib import Path
from typing import Any

from gravibert.checkpoint import Checkpoint
from gravibert.data.signals import Dataset
from gravibert.files import digest, file_digest
from gravibert.physics.waveforms import approximant_key
from gravibert.settings import Scoring, essential


def record(settings: Scoring, dataset: Dataset, parent: Checkpoint | None) -> dict[str, Any]:
    """The settings that can change the result, with the content of the files it is made from."""
    data = dataset.settings
    own_curve = Path(data.detector).expanduser().is_file()
    spelled = {
        "detector": str(dataset.curve.path.resolve()) if own_curve else dataset.curve.path.stem[:-4],
        "approximant": approximant_key(data.approximant),
    }
    inputs: dict[str, Any] = {"detector": dataset.curve_digest}
    if parent is not None:
        inputs |= {"checkpoint": file_digest(parent.path), "checkpoint_settings": parent.settings}
    return essential(settings) | spelled | {"inputs": inputs}


def run_folder(settings: Scoring, kind: str, model: str, record: dict[str, Any]) -> Path:
    """`run_dir`, or else a name that the same settings always get, so that a job finds its own work again."""
    if settings.run_dir:
        return Path(settings.run_dir).expanduser()
    data = (
        record["protocol"]["name"],
        Path(record["detector"]).stem,
        record["approximant"],
        f"snr{record['snr']:g}",
    )
    name = re.sub(r"[^\w.-]", "_", "-".join([kind, model, *data, digest(record)]))
    return Path(settings.runs_dir).expanduser() / name.lower()
