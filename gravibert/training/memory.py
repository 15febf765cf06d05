"""What training needs of the device's memory: a pass is sized to it, and what cannot fit is refused."""

import logging
import math
from copy import deepcopy
from dataclasses import replace

import psutil
import torch
from torch import Tensor, nn

from gravibert.data.corpus import Batch, Corpus
from gravibert.errors import require
from gravibert.nn.backbone import Backbone, hidden_layers
from gravibert.nn.hardware import signals_per_pass
from gravibert.settings import Model, Protocol, Trainer
from gravibert.tasks.task import Task

log = logging.getLogger(__name__)

GIB = 2**30
_USABLE = 0.6  # of the memory; the rest is for the backward pass, for libraries and for fragmentation
_SMALLER = "choose a smaller model"


def total_memory(device: torch.device, processes: int) -> int:
    """The bytes of one training process. What is free would vary, and with it the run."""
    if device.type == "cuda":
        return min(torch.cuda.get_device_properties(index).total_memory for index in range(processes))
    return psutil.virtual_memory().total // processes


def check_weights(model: Model, protocol: Protocol, memory: int) -> None:
    """Refuse a model that is too large, without making it."""
    with torch.device("meta"):
        shapes = nn.ModuleList([Backbone(model, protocol), hidden_layers(model)[0]])
    count, needed = sum(each.numel() for each in shapes.parameters()), _state_bytes(shapes)
    require(
        needed < memory,
        f"a model of {count:,} parameters needs {needed / GIB:,.1f} GiB to train,"
        f" but there are {memory / GIB:.1f} GiB; {_SMALLER}",
    )


def sized(task: Task, dataset: Corpus, device: torch.device, memory: int) -> Trainer:
    """The task's `trainer`, with a smaller pass if the usual one would not fit. One that is set must fit."""
    trainer, pair = task.settings.trainer, dataset.stand_in(2)
    batch_size = math.ceil(min(task.settings.optim.batch_size, dataset.counts["train"]) / trainer.processes)
    usual = min(signals_per_pass(trainer, task.tokens, training=True), batch_size)
    fixed = _state_bytes(task) + batch_size * pair.strain[0].nbytes
    copy = deepcopy(task).to(device)  # since a pass moves BatchNorm's statistics
    one, two = (_saved_bytes(copy, pair.repeated(times).to(device), memory) for times in (1, 2))
    each = max((two - one) // len(pair.strain), 1)
    fitting = min(max(int((_USABLE * memory - fixed) // each), 1), usual)
    size = usual if trainer.micro_batch else fitting
    require(
        fixed + size * each < memory,
        f"a batch in passes of {size:,} needs {(fixed + size * each) / GIB:,.1f} GiB,"
        f" but there are {memory / GIB:.1f} GiB; "
        + (f"trainer.micro_batch={fitting} would fit" if fitting > 1 else f"{_SMALLER} or optim.batch_size"),
    )
    if size == usual:
        return trainer
    log.info("A pass takes at most %d signals, to fit in %.0f GiB", size, memory / GIB)
    return replace(trainer, micro_batch=size)


def _state_bytes(network: nn.Module) -> int:
    """The weights, their gradients and the optimiser's two moments; and the buffers."""
    weights = sum(each.nbytes for each in network.parameters())
    return 4 * weights + sum(each.nbytes for each in network.buffers())


def _saved_bytes(task: Task, batch: Batch, memory: int) -> int:
    """What a forward pass keeps for the backward one. It is stopped before it fills the memory."""
    kept: dict[int, Tensor] = {}  # by address, since views share one storage
    total = 0

    def keep(tensor: Tensor) -> None:
        nonlocal total
        if (storage := tensor.untyped_storage()).data_ptr() not in kept:
            kept[storage.data_ptr()] = tensor.detach()
            total += storage.nbytes()
        require(
            total < _USABLE * memory,
            f"a pass of {len(batch.strain)} signals does not fit in {memory / GIB:.1f} GiB; {_SMALLER}",
        )

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda _: torch.empty(0)), task.autocast():
        loss = task.loss(batch)
    kept.clear()
    require(
        isinstance(loss, Tensor) and not loss.ndim,
        f"{type(task).__name__}.loss must return one number as a tensor: the mean over the batch",
    )
    return total
