"""The settings of the optimiser, and of the masks that pretraining draws."""

from dataclasses import dataclass

from gravibert.errors import one_of, positive, require
from gravibert.settings.data import MAX_SAMPLES


@dataclass
class Optim:
    """The optimiser and its schedule: linear warm-up, then a cosine to zero.

    Attributes:
        name: `adamw`, `muon`, or `auto`, which is Muon where the hardware has bfloat16.
        lr: The highest learning rate.
        weight_decay: Decoupled weight decay.
        warmup: The share of the run over which the learning rate rises.
        clip: The greatest norm of the gradient.
        batch_size: The signals in a batch, over all devices.
        epochs: The length of training, in passes over the training signals.
        steps: Its length in optimiser steps, in place of epochs.
        validations: How many there are over the whole run; `None` is one for each epoch.
    """

    name: str = "adamw"
    lr: float = 5e-4
    weight_decay: float = 1e-2
    warmup: float = 0.1
    clip: float = 1.0
    batch_size: int = 250
    epochs: int = 120
    steps: int | None = None
    validations: int | None = None

    def __post_init__(self) -> None:
        one_of("optim.name", self.name, "adamw", "muon", "auto")
        positive(self, "optim.", "lr clip batch_size epochs steps validations")
        require(self.lr <= 1e30, "optim.lr is too large for float32")
        require(0 <= self.warmup < 1, "optim.warmup must be in [0, 1)")
        require(self.weight_decay >= 0, "optim.weight_decay must not be negative")


@dataclass
class Masking:
    """The spans that pretraining hides (eq. 11).

    Attributes:
        ratio: The share of the samples that is hidden.
        mean_length: Of a hidden span, in samples.
    """

    ratio: float = 0.15
    mean_length: float = 32.0

    def __post_init__(self) -> None:
        require(0 < self.ratio < 1, "masking.ratio must lie between 0 and 1")
        require(
            self.mean_length >= max(1, self.ratio / (1 - self.ratio)),
            "masking.mean_length must leave hidden and visible spans of at least one sample",
        )
        positive(self, "masking.", "mean_length", MAX_SAMPLES)
