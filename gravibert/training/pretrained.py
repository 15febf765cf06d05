"""Finding the pretraining run that a fine-tune starts from, and checking that it fits."""

import logging
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from gravibert.errors import require
from gravibert.physics.curves import find_curve
from gravibert.physics.waveforms import approximant_key
from gravibert.settings import Model, Protocol, Train
from gravibert.settings.digests import recorded
from gravibert.storage.files import digest, file_digest, read_json, write_text
from gravibert.storage.folder import differences, read_settings
from gravibert.trained.checkpoint import Checkpoint

log = logging.getLogger(__name__)

_HEAD = "name", "dropout", "head_widths", "quantiles"  # what may differ from the pretrained model


def register(settings: Train, folder: Path) -> None:
    """Note a finished pretraining run, so that `pretrained=auto` finds it wherever its folder is."""
    place = str(folder.resolve())
    for shelf in _shelves(settings):
        with suppress(OSError):
            write_text(shelf / f"{digest(place)}.txt", place)
            return
    log.warning("Neither cache_dir nor runs_dir can be written, so fine-tune with pretrained=%s", place)


def find(settings: Train, overrides: Sequence[str] = ()) -> Path:
    """The best checkpoint of the longest pretraining of this model, protocol and SNR on `source`."""
    source = replace(settings, **{key: value for key, value in asdict(settings.source).items() if value})
    noted = [_noted(note) for shelf in _shelves(source) for note in sorted(shelf.glob("*.txt"))]
    runs = [run for run in noted if (run / "metrics.json").exists() and (run / "best.ckpt").exists()]
    runs = [run for run in runs if _still_holds(run, source)]
    require(runs, f"no pretraining run matches; make it with: {_command(source, overrides)}")
    return max(runs, key=lambda run: read_json(run / "metrics.json")["signals_seen"]) / "best.ckpt"


def check_backbone(checkpoint: Checkpoint, settings: Train) -> None:
    """Refuse a checkpoint of another model."""
    require(checkpoint.weights("backbone."), f"{checkpoint.path} holds no network.backbone to start from")
    changes = differences(
        _shape(checkpoint.model, checkpoint.protocol), _shape(settings.model, settings.protocol)
    )
    require(
        not changes,
        f"{checkpoint.path} holds another model, '{checkpoint.model.name}': {'; '.join(changes[:2])}",
    )


def _shape(model: Model, protocol: Protocol) -> dict[str, object]:
    """All that the backbone's weights depend on. Matched filters have further tokens under padding."""
    window = {
        "sample_rate": protocol.sample_rate,
        "samples": protocol.samples,
        "name": model.matched and protocol.name,
    }
    return {"model": _backbone(recorded(model)), "protocol": window}


def _backbone(model: dict[str, Any]) -> dict[str, object]:
    return {key: value for key, value in model.items() if key not in _HEAD}


def _shelves(settings: Train) -> list[Path]:
    """Where runs are noted: in the cache or, if that is read-only, beside the runs."""
    roots = Path(settings.cache_dir, "pretrained"), Path(settings.runs_dir, ".pretrained")
    return [root.expanduser() / _identity(_record(settings)) for root in roots]


def _noted(note: Path) -> Path:
    place = note.read_text(encoding="utf-8", errors="replace")
    require(digest(place) == note.stem, f"{note} is damaged; delete it, and repeat the pretraining's command")
    return Path(place)


def _record(settings: Train) -> dict[str, Any]:
    """As much of the run's `config.yaml` as `_identity` reads."""
    inputs = {"detector": file_digest(find_curve(settings.detector))}
    return recorded(settings) | {"inputs": inputs, "approximant": approximant_key(settings.approximant)}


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
        if each.lstrip("+").startswith(("model.", "protocol.", "masking.", "cache_dir=", "runs_dir="))
    ]
    return shlex.join(["python", "-m", "gravibert.train", *words])
