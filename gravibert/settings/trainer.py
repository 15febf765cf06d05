"""The settings of the hardware, of Lightning's trainer and of the loggers."""

from dataclasses import dataclass, field
from typing import Any

from gravibert.errors import one_of, positive, require
from gravibert.settings.components import component
from gravibert.settings.digests import later

MAX_PROCESSES = 64  # that train, and that load batches for each of those

#: Lightning's names for a precision, and ours.
_PRECISIONS = {"32": "float32", "32-true": "float32", "bf16-mixed": "bf16", "16": "16-mixed"}


@dataclass
class Trainer:
    """The hardware, and any further argument of Lightning's `Trainer`.

    Attributes:
        accelerator: `cpu`, `cuda`, or `auto` for a GPU if there is one.
        devices: The processes on each node.
        precision: `float32`, `bf16`, `16-mixed`, or `auto` for bfloat16 where the hardware has it.
        compile: Use `torch.compile`, which needs a compiler and is slow to start.
        micro_batch: The signals in one forward pass; `None` is as many as fit in memory.
        loader_workers: The processes that make batches; `None` is none on a CPU, and up to 8 beside a GPU.
        checkpoint_seconds: The time between two saves of `last.ckpt`.
        extra: Arguments for Lightning. On the command line and in YAML they stand beside the others.
    """

    accelerator: str = "auto"
    devices: int = 1
    precision: str = "auto"
    compile: bool = False
    micro_batch: int | None = None
    loader_workers: int | None = None
    checkpoint_seconds: float = 20.0
    extra: dict[str, Any] = later({})

    def __post_init__(self) -> None:
        self.accelerator = "cuda" if self.accelerator == "gpu" else self.accelerator
        self.precision = _PRECISIONS.get(str(self.precision), self.precision)
        require(
            self.extra.get("limit_test_batches") != 0,
            "trainer.limit_test_batches cannot be 0: every run is tested",
        )
        for name in "num_nodes", "accumulate_grad_batches":
            value = self.extra.get(name, 1)
            require(type(value) is int and value > 0, f"trainer.{name} must be a positive whole number")
        one_of("trainer.accelerator", self.accelerator, "auto", "cpu", "cuda")
        one_of("trainer.precision", self.precision, "auto", "float32", "bf16", "16-mixed")
        positive(self, "trainer.", "micro_batch checkpoint_seconds")
        positive(self, "trainer.", "devices", MAX_PROCESSES)
        require(
            (self.loader_workers or 0) <= MAX_PROCESSES,
            f"trainer.loader_workers must be at most {MAX_PROCESSES}",
        )

    @property
    def processes(self) -> int:
        """The training processes on all nodes together."""
        return self.devices * self.extra.get("num_nodes", 1)


@dataclass
class Logger:
    """Weights & Biases, and any other of Lightning's loggers.

    Attributes:
        mode: Of W&B: `offline`, `disabled`, or `auto`, which is online if a key is set.
        project: With the next three, what W&B files the run under.
        extra: The class of another logger, as `_target_`, and its arguments. On the command line and in
            YAML they stand beside the others.
    """

    mode: str = "auto"
    project: str = "gravibert"
    entity: str | None = None
    group: str | None = None
    tags: list[str] = field(default_factory=list)
    extra: dict[str, Any] = later({})

    def __post_init__(self) -> None:
        component("logger", self.extra or None)
        one_of("logger.mode", self.mode, "auto", "offline", "disabled")
