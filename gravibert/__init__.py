"""Parameters of black-hole mergers from gravitational-wave strain."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from gravibert.predictor import Predictor

__version__ = "0.1.0"


def load(checkpoint: str | Path, device: str = "auto", precision: str = "auto") -> Predictor:
    """Open a trained model, ready to `predict`. Nothing in the file is executed."""
    from gravibert.predictor import Predictor  # torch takes a second, which `--help` should not pay

    return Predictor.load(checkpoint, device, precision)
