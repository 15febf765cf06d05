"""What makes a run this run and no other, and where it goes. Planning checks the input and writes nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from gravibert.data.corpus import Corpus
from gravibert.data.labelled import Labelled
from gravibert.data.signals import Dataset
from gravibert.errors import InputError, require
from gravibert.physics.parameters import PARAMETERS
from gravibert.settings import Data, Evaluate, Scoring, Train, essential
from gravibert.settings.components import construct, require_imported
from gravibert.settings.record import as_first_recorded, chosen_hardware
from gravibert.storage.files import digest, file_digest
from gravibert.storage.folder import CONFIG, is_finished, read_settings, require_same
from gravibert.trained.checkpoint import Checkpoint, read_checkpoint, require_regression
from gravibert.training import pretrained
from gravibert.training.hardware import clashes

OUTPUTS = "best.ckpt", "last.ckpt", "predictions.h5", "report.html", "metrics.json"


@dataclass(frozen=True)
class Plan:
    """One run of training or evaluation, before it starts.

    Attributes:
        kind: `scratch`, `finetune`, `evaluate`, or the name of any other task.
        dataset: Its data.
        parent: The checkpoint that it starts from, or scores.
        record: The settings that can change the result, and a digest of each input file.
        folder: Where it goes.
        finished: Whether that folder holds it already.
    """

    kind: str
    dataset: Corpus
    parent: Checkpoint | None
    record: dict[str, Any]
    folder: Path
    finished: bool


def data_set(settings: Data) -> Corpus:
    """The data set that the settings describe."""
    if settings.labelled:
        return Labelled(settings)
    if settings.dataset:
        return construct("dataset", settings.dataset, Corpus, settings)
    if settings.observing is None:
        return Dataset(settings)
    from gravibert.data.lvk.observations import Observations  # which needs LAL, as a cached data set does not

    return Observations(settings)


def plan_training(settings: Train, overrides: Sequence[str] = ()) -> Plan:
    """Check a training run's input, and find its folder. `overrides` only serve to word a message."""
    dataset, parent = data_set(settings), None
    settings = replace(settings, protocol=dataset.protocol)
    require(
        min(settings.optim.batch_size, dataset.counts["train"], dataset.counts["val"])
        >= 2 * settings.trainer.processes,
        "each device needs two signals of a batch and of the validation set",
    )
    if path := settings.pretrained:
        parent = read_checkpoint(pretrained.find(settings, overrides) if path == "auto" else path)
        pretrained.check_backbone(parent, settings)
    regression = "finetune" if parent or settings.pretrain_steps else "scratch"
    kind = regression if settings.task == "regress" else settings.task.rpartition(".")[2]
    return _plan(kind, settings.model.name, replace(settings, pretrained=None), dataset, parent)


def plan_evaluation(settings: Evaluate) -> Plan:
    """Check an evaluation's input, and find its folder. What is not set is as in the checkpoint."""
    for module in settings.imports:
        try:
            import_module(module)
        except ImportError as error:
            raise InputError(f"imports: {error}") from None
    checkpoint = read_checkpoint(settings.checkpoint or "")
    require_regression(checkpoint)
    dataset = _test_set(settings, checkpoint)
    own, protocol = checkpoint.protocol, dataset.protocol
    require(
        (own.samples, own.sample_rate) == (protocol.samples, protocol.sample_rate),
        f"{checkpoint.path} takes {own.samples} samples at {own.sample_rate} Hz,"
        f" and not {protocol.samples} at {protocol.sample_rate} Hz",
    )
    require(own.name == protocol.name, f"{checkpoint.path} takes windows of protocol={own.name}")
    names = ["test_size", "dataset", *(["snr"] if dataset.settings.one_detector else [])]
    data = {name: getattr(dataset.settings, name) for name in names}
    name = "/".join(checkpoint.path.resolve().parts[-2:])  # its content is recorded; its place may change
    resolved = replace(settings, checkpoint=name, protocol=protocol, **data)
    return _plan("evaluate", checkpoint.model.name, resolved, dataset, checkpoint)


def _test_set(settings: Evaluate, checkpoint: Checkpoint) -> Corpus:
    """The checkpoint's own test signals, or those of the simulation or the file that the settings give."""
    trained, simulation = checkpoint.settings, ("detector", "approximant", "snr")
    values = {name: trained[name] for name in (*simulation, "test_size", "dataset") if name in trained}
    if settings.dataset:
        values = {"dataset": settings.dataset}
    elif isinstance(values.get("dataset"), dict):
        require_imported(values["dataset"], checkpoint.path)
    given = {name: getattr(settings, name) for name in (*simulation, "test_size")}
    values |= {name: value for name, value in given.items() if value is not None}
    if "dataset" in values:
        values["targets"] = trained.get("targets", list(PARAMETERS))
    protocol = settings.protocol or checkpoint.protocol
    data = Data(protocol=protocol, cache_dir=settings.cache_dir, workers=settings.workers, **values)
    require(data.one_detector or not settings.floor, "floor needs gravibert's simulations of one detector")
    if not data.labelled:
        return data_set(data)
    for name in simulation:
        require(given[name] is None, f"{name} has no effect with dataset=FILE")
    path = Path(data.dataset).expanduser()
    same = path.is_file() and file_digest(path) == trained.get("inputs", {}).get("dataset")
    require(
        same or settings.dataset,
        f"{path}, which {checkpoint.path} was trained on, is gone or has changed; give dataset=FILE",
    )
    return Labelled(data, None if same else checkpoint.seen)


def _plan(kind: str, model: str, settings: Scoring, dataset: Corpus, parent: Checkpoint | None) -> Plan:
    found = dict(dataset.record)
    if parent is not None:
        dataset.check_unseen(parent.path, parent.settings, parent.protocol, parent.seen)
        start = {"checkpoint": file_digest(parent.path), "checkpoint_settings": parent.settings}
        found["inputs"] = found["inputs"] | start
    first = as_first_recorded(settings) | found
    title = re.sub(r"[^\w.-]", "_", "-".join([kind, model, *dataset.words])).lower()
    folder = _folder(settings, title, first)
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
