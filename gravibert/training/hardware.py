"""The hardware settings that a run began with, which it keeps to its end."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gravibert.errors import InputError
from gravibert.settings import Scoring, Train, Trainer
from gravibert.settings.record import chosen_hardware
from gravibert.storage.files import read_json
from gravibert.storage.folder import CONFIG, differences, read_settings
from gravibert.trained.checkpoint import read_checkpoint


def began_with(folder: Path) -> dict[str, Any]:
    """What the run in `folder` was trained with, as settings of `trainer`. Nothing, if it has not trained."""
    facts: dict[str, Any] = {}
    with suppress(InputError):  # a damaged file is named when the run itself reads it
        if (metrics := folder / "metrics.json").exists():
            facts = read_json(metrics)
        else:
            facts = read_checkpoint(folder / "last.ckpt").content["trained_with"]
    if "hardware" not in facts:
        return {}
    *device, number_format = facts["hardware"].split(", ")  # a GPU's name; or a CPU's, and its threads
    return {
        "accelerator": "cuda" if len(device) == 1 else "cpu",
        "devices": facts["devices"],
        "precision": {"bfloat16": "bf16", "float16": "16-mixed", "float32": "float32"}[number_format],
        "micro_batch": facts["micro_batch"],
    }


def as_begun(trainer: Trainer, folder: Path) -> Trainer:
    """What was left to the hardware stays as the first machine chose it."""
    begun = began_with(folder)
    return replace(trainer, **{name: begun[name] for name in ("precision", "micro_batch") if begun})


def clashes(folder: Path, settings: Scoring) -> list[str]:
    """Each setting of `trainer` that makes this another run than the one in `folder`, in words."""
    if not (folder / CONFIG).exists():
        return []
    trainer, chosen = settings.trainer, chosen_hardware(settings.trainer)
    recorded = read_settings(folder).get("trainer", chosen)  # version 0.2 recorded none
    asked = {name: getattr(trainer, name) for name in ("accelerator", "precision", "micro_batch")}
    asked["devices"] = trainer.processes
    if trainer.micro_batch and isinstance(settings, Train):
        asked["micro_batch"] = min(trainer.micro_batch, settings.optim.batch_size)
    begun = {name: value for name, value in began_with(folder).items() if asked[name] not in (None, "auto")}
    return differences({"trainer": recorded}, {"trainer": chosen}) or differences(
        {"trainer": begun}, {"trainer": {name: asked[name] for name in begun}}
    )
