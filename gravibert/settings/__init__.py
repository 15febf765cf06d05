"""The settings of simulation, training and evaluation: Hydra's schemas, and plain arguments in a notebook.

Nothing heavy is imported here, so a bad value is refused at once.
"""

from gravibert.settings.data import MAX_BINARIES, MAX_WAVEFORMS, Data, Observing, Protocol, parse_count
from gravibert.settings.model import Flow, Inception, Matched, Model
from gravibert.settings.optim import Masking, Optim
from gravibert.settings.record import INCIDENTAL, essential
from gravibert.settings.trainer import Logger, Trainer
from gravibert.settings.training import MAX_PASSES, Evaluate, Scoring, Source, Tables, Train

__all__ = [
    "INCIDENTAL",
    "MAX_BINARIES",
    "MAX_PASSES",
    "MAX_WAVEFORMS",
    "Data",
    "Evaluate",
    "Flow",
    "Inception",
    "Logger",
    "Masking",
    "Matched",
    "Model",
    "Observing",
    "Optim",
    "Protocol",
    "Scoring",
    "Source",
    "Tables",
    "Train",
    "Trainer",
    "essential",
    "parse_count",
]
