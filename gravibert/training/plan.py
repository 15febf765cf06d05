"""What makes a run this run and no other, and where it goes. Planning checks the input and writes nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gravibert.data.corpus import Corpus
from gravibert.data.signals import Dataset
from gravibert.errors import require
from gravibert.settings import Data, Evaluate, Scoring, Train, essential
from gravibert.settings.record import as_first_recorded, chosen_hardware
from gravibert.storage.files import digest, file_digest
from gravibert.storage.folder import CONFIG, is_finished, read_settings, require_same
from gravibert.trained.checkpoint import Checkpoint, read_checkpoint, require_regression
from gravibert.training import pretrained
from gravibert.training.hardware import clashes

OUTPUTS = "best.ckpt", "last.ckpt", "predictions.h5", "report.html", "metrics.json"


@dataclass(frozen=True)
class Plan:
    kind: str  # scratch, finetune, evaluate, or any other task
    dataset: Corpus
    parent: Checkpoint | None  # what it starts from, or scores
    record: dict[str, Any]  # the settings that can change the result, and the content of its input files
    folder: Path
    finished: bool


def data_set(settings: Data) -> Corpus:
    if settings.observing is None:
        return Dataset(settings)
    from gravibert.data.lvk.observations import Observations  # which needs LAL, as a cached data set does not

    return Observations(settings)


def plan_training(settings: Train, overrides: Sequence[str] = ()) -> Plan:
    """`overrides` only serve to word a command for the user."""
    dataset, parent = data_set(settings), None
    require(
        min(settings.optim.batch_size, dataset.counts["train"], dataset.counts["val"])
        >= 2 * settings.trainer.devices,
        "each device needs two signals of a batch and of the validation set",
    )
    if path := settings.pretrained:
        parent = read_checkpoint(pretrained.find(settings, overrides) if path == "auto" else path)
        pretrained.check_backbone(parent, settings)
    regression = "finetune" if parent or settings.pretrain_steps else "scratch"
    kind = regression if settings.task == "regress" else settings.task
    return _plan(kind, settings.model.name, replace(settings, pretrained=None), dataset, parent)


def plan_evaluation(settings: Evaluate) -> Plan:
    checkpoint = read_checkpoint(settings.checkpoint or "")
    require_regression(checkpoint)
    own, protocol = checkpoint.protocol, settings.protocol or checkpoint.protocol
    require(
        (own.name, own.samples, own.sample_rate) == (protocol.name, protocol.samples, protocol.sample_rate),
        f"{checkpoint.path} takes {own.samples} samples at {own.sample_rate} Hz under protocol={own.name}",
    )
    given = {name: getattr(settings, name) for name in ("detector", "approximant", "snr", "test_size")}
    data = {name: checkpoint.settings[name] if value is None else value for name, value in given.items()}
    dataset = Dataset(Data(protocol=protocol, cache_dir=settings.cache_dir, workers=settings.workers, **data))
    name = "/".join(checkpoint.path.resolve().parts[-2:])  # its content is recorded; its place may change
    resolved = replace(settings, checkpoint=name, protocol=protocol, **data)
    return _plan("evaluate", checkpoint.model.name, resolved, dataset, checkpoint)


def _plan(kind: str, model: str, settings: Scoring, dataset: Corpus, parent: Checkpoint | None) -> Plan:
    data = dataset.settings
    inputs: dict[str, Any] = {"detector": dataset.curve_digest}
    if parent is not None:
        pretrained.check_unseen(parent, dataset)
        inputs |= {"checkpoint": file_digest(parent.path), "checkpoint_settings": parent.settings}
    detector, approximant = dataset.detector, dataset.approximant
    found = {"detector": detector, "approximant": approximant, "inputs": inputs}
    first = as_first_recorded(settings) | found
    words = [kind, model, data.protocol.name, Path(detector).stem, approximant]
    words += [] if data.observing else [f"snr{data.snr:g}"]
    folder = _folder(settings, re.sub(r"[^\w.-]", "_", "-".join(words)).lower(), first)
    require_same(folder, clashes(folder, settings))
    record = essential(settings) | {"trainer": chosen_hardware(settings.trainer)} | found
    if (folder / CONFIG).exists() and "trainer" not in read_settings(folder):  # a run of version 0.2
        record = first
    return Plan(kind, dataset, parent, record, folder, is_finished(folder, record, OUTPUTS))


def _folder(settings: Scoring, title: str, record: dict[str, Any]) -> Path:
    """The same settings get the same name, so that a job finds its own work again.

    Version 0.2 left `trainer` out of every name, and the accelerator is still left out. So the usual name
    may be taken by a run on other hardware, and this run then gets a spare one.
    """
    if settings.run_dir:
        return Path(settings.run_dir).expanduser()

    def named(**more: object) -> Path:
        return Path(settings.runs_dir, f"{title}-{digest(record | more)}").expanduser()

    chosen = chosen_hardware(settings.trainer)
    plain, spare = named(), named(trainer=chosen, accelerator=settings.trainer.accelerator)
    usual = named(trainer=chosen) if chosen else plain
    for folder in spare, usual, plain:
        if (folder / CONFIG).exists() and not clashes(folder, settings):
            return folder
    return spare if (usual / CONFIG).exists() else usual
