"""Reading checkpoints: tensors and builtins only, and without Lightning."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from gravibert.errors import InputError, require
from gravibert.settings import Flow, Inception, Matched, Model, Observing, Protocol
from gravibert.settings.components import TASKS, require_imported
from gravibert.settings.data import lvk_ranges
from gravibert.storage.files import check_stamp

T = TypeVar("T")


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint file, read.

    Attributes:
        path: The file.
        settings: As in the run's `config.yaml`. The next five are parts of them, typed.
        task: The task's name; for a subclass of one of gravibert's tasks, the name of that one.
        content: Everything in the file, as Lightning saved it.
    """

    path: Path
    settings: dict[str, Any]
    task: str
    model: Model
    protocol: Protocol
    flow: Flow | None
    observing: Observing | None
    content: dict[str, Any]

    @property
    def seen(self) -> Tensor:
        """The fingerprints of the rows of labelled files that these weights were trained or chosen on."""
        return self.content.get("seen", torch.empty(0, dtype=torch.int64))

    def weights(self, prefix: str = "") -> dict[str, Tensor]:
        """The state of the network, or of its submodule `prefix`."""
        prefix = f"network.{prefix}"
        state = self.content["state_dict"]
        return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}

    def restore(self, module: torch.nn.Module, prefix: str = "") -> None:
        """Load `weights(prefix)` into the module."""
        try:
            module.load_state_dict(self.weights(prefix))
        except RuntimeError:
            raise InputError(f"the weights in {self.path} do not fit the model that it describes") from None


def read_checkpoint(path: str | Path) -> Checkpoint:
    """Read a checkpoint file, or the best checkpoint of a run folder."""
    path = Path(path).expanduser()
    path = path / "best.ckpt" if path.is_dir() else path
    require(path.is_file(), f"there is no checkpoint {path}")
    try:
        with zipfile.ZipFile(path) as archive:
            require(not archive.testzip(), "torch does not look at the checksums")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # what torch raises depends on the bytes it meets
        raise InputError(f"{path} is damaged, or not a gravibert checkpoint") from None
    check_stamp(content if isinstance(content, dict) else {}, path, "checkpoint")
    try:
        settings = content["settings"]
        task = settings["task"]
        model = dict(settings["model"])
        model |= {
            name: _section(kind, model[name])
            for name, kind in (("inception", Inception), ("matched", Matched))
        }
        flow, observing = _section(Flow, settings.get("flow")), _section(Observing, settings.get("observing"))
        return Checkpoint(
            path,
            settings,
            content.get("kind") or task,
            Model(**model),
            _protocol(settings["protocol"]),
            flow,
            observing,
            content,
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} holds settings that gravibert cannot use: {error}") from None


def _protocol(values: dict[str, Any]) -> Protocol:
    """Under `lvk`, the ranges only describe the prior of their day, so today's must not refuse them."""
    ignored = lvk_ranges() if values["name"] == "lvk" else {}
    return Protocol(**{name: value for name, value in values.items() if name not in ignored})


def _section(kind: type[T], values: dict[str, Any] | None) -> T | None:
    return None if values is None else kind(**values)


def require_regression(checkpoint: Checkpoint) -> None:
    """Refuse a checkpoint that `gravibert.load` and `evaluate` cannot use, and say what it is good for."""
    task, path = checkpoint.task, checkpoint.path
    require(
        task in TASKS,
        f"{path} is of the task {task}, whose network only that class knows; load its state_dict into it",
    )
    require_imported(checkpoint.model.front_end, path)
    require(
        task != "posterior", f"{path} is a posterior network; give it to gravibert.predict as checkpoint="
    )
    require(
        task == "regress",
        f"{path} is only pretrained, and predicts nothing; fine-tune it with pretrained=FILE",
    )
