"""Parameters of black-hole mergers from gravitational-wave strain."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from gravibert.predictor import Predictor

__version__ = "0.1.0"


def load(
    checkpoint: str | Path, device: str = "auto", precision: str = "auto", compile: bool = False
) -> Predictor:
    """Open a trained model, ready to `predict`. Nothing in the file is executed.

    The options are those of the `trainer` settings `accelerator`, `precision` and `compile`.
    """
    from gravibert.checkpoint import read_checkpoint  # torch takes a second, which `--help` should not pay
    from gravibert.predictor import Predictor
    from gravibert.settings import Trainer

    return Predictor(read_checkpoint(checkpoint), Trainer(device, precision=precision, compile=compile))
