"""Finding the pretraining run that a fine-tune starts from, and checking that it fits."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from gravibert.checkpoint import Checkpoint
from gravibert.data.corpus import Corpus
from gravibert.data.population import split
from gravibert.data.signals import Dataset
from gravibert.errors import require
from gravibert.files import digest, file_digest, read_json, write_text
from gravibert.folder import differences, read_settings
from gravibert.physics.curves import find_curve
from gravibert.physics.waveforms import approximant_key
from gravibert.settings import Model, Protocol, Train

_HEAD = "name", "dropout", "head_widths", "quantiles"  # what may differ from the pretrained model


def register(settings: Train, folder: Path) -> None:
    """Note a finished pretraining run in the cache, so that it is found wherever its `run_dir` is."""
    write_text(_shelf(settings) / f"{digest(str(folder.resolve()))}.txt", str(folder.resolve()))


def find(settings: Train, overrides: Sequence[str] = ()) -> Path:
    """The best checkpoint of the longest pretraining of this model, protocol and SNR on `source`."""
    source = replace(settings, **{key: value for key, value in asdict(settings.source).items() if value})
    noted = [Path(note.read_text(encoding="utf-8")) for note in sorted(_shelf(source).glob("*.txt"))]
    runs = [run for run in noted if (run / "metrics.json").exists() and (run / "best.ckpt").exists()]
    runs = [run for run in runs if _still_holds(run, source)]
    require(runs, f"no pretraining run matches; make it with: {_command(source, overrides)}")
    return max(runs, key=lambda run: read_json(run / "metrics.json")["signals_seen"]) / "best.ckpt"


def check_backbone(checkpoint: Checkpoint, settings: Train) -> None:
    """Refuse a checkpoint of another model."""
    changes = differences(
        _shape(checkpoint.model, checkpoint.protocol), _shape(settings.model, settings.protocol)
    )
    require(
        not changes,
        f"{checkpoint.path} holds another model, '{checkpoint.model.name}': {'; '.join(changes[:2])}",
    )


def check_unseen(checkpoint: Checkpoint, dataset: Corpus) -> None:
    """Refuse a test set that the checkpoint was trained on, as another grid or seed would make."""
    if isinstance(dataset, Dataset) and checkpoint.protocol != dataset.settings.protocol:
        tested = {row.tobytes() for row in dataset.store.parts["test"]}
        require(
            tested.isdisjoint(row.tobytes() for row in split(checkpoint.protocol)["train"]),
            f"{checkpoint.path} was trained on points of this test set; keep its protocol's grid and seed",
        )


def _shape(model: Model, protocol: Protocol) -> dict[str, object]:
    """All that the backbone's weights depend on. Matched filters have further tokens under padding."""
    window = {
        "sample_rate": protocol.sample_rate,
        "samples": protocol.samples,
        "name": model.matched and protocol.name,
    }
    return {"model": _backbone(asdict(model)), "protocol": window}


def _backbone(model: dict[str, Any]) -> dict[str, object]:
    return {key: value for key, value in model.items() if key not in _HEAD}


def _shelf(settings: Train) -> Path:
    return Path(settings.cache_dir).expanduser() / "pretrained" / _identity(_record(settings))


def _record(settings: Train) -> dict[str, Any]:
    """As much of the run's `config.yaml` as `_identity` reads."""
    inputs = {"detector": file_digest(find_curve(settings.detector))}
    return asdict(settings) | {"inputs": inputs, "approximant": approximant_key(settings.approximant)}


def _identity(record: dict[str, Any]) -> str:
    data = record["inputs"]["detector"], record["approximant"], float(record["snr"])
    return digest([_backbone(record["model"]), record["protocol"], record["masking"], data])


def _still_holds(run: Path, source: Train) -> bool:
    """A folder may have been emptied and used for another run since it was noted."""
    there = read_settings(run)
    return there.get("task") == "pretrain" and _identity(there) == _identity(_record(source))


def _command(source: Train, overrides: Sequence[str]) -> str:
    words = ["+experiment=pretrain_et", f"model={source.model.name}", f"protocol={source.protocol.name}"]
    words += [f"detector={source.detector}", f"approximant={source.approximant}", f"snr={source.snr:g}"]
    words += [
        each
        for each in overrides
        if each.lstrip("+").startswith(("model.", "protocol.", "masking.", "cache_dir="))
    ]
    return shlex.join(["python", "-m", "gravibert.train", *words])
