"""`predictions.h5`: all that scores and figures are made from."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gravibert.errors import InputError
from gravibert.storage.files import buffered, check_stamp, stamp

_TABLES = "truth", "estimate", "example"


@dataclass(frozen=True)
class Predictions:
    """A model's answers for the test signals.

    Attributes:
        truth: A row for each signal, and a column for each parameter.
        estimate: The same columns, and any further ones that `Predictor.predict` gives, such as `NAME_std`.
        example: Time series of the first signal.
        floor: The exact posterior medians of the first rows, under the whole, half and quarter bank.
    """

    truth: pd.DataFrame = field(default_factory=pd.DataFrame)
    estimate: pd.DataFrame = field(default_factory=pd.DataFrame)
    example: pd.DataFrame = field(default_factory=pd.DataFrame)
    floor: NDArray[np.float32] | None = None

    @property
    def ranks(self) -> pd.DataFrame:
        """The share of a posterior's samples that lie below the truth; no columns for other models."""
        names = {f"{name}_rank": name for name in self.truth if f"{name}_rank" not in self.truth}
        return self.estimate.filter(list(names)).rename(columns=names)

    def write(self, path: Path, settings: dict[str, Any]) -> None:
        """Save the tables, with the run's settings as an attribute."""
        with buffered(path) as buffer, h5py.File(buffer, "w") as file:
            file.attrs.update(stamp("predictions"), settings=json.dumps(settings))
            for name in _TABLES:
                file.create_group(name, track_order=True).update(getattr(self, name).items())
            if self.floor is not None:
                file["floor"] = self.floor

    @classmethod
    def read(cls, path: Path) -> Self:
        """Open a run's `predictions.h5`."""
        try:
            with h5py.File(path, locking=False) as file:
                check_stamp(file.attrs, path, "predictions")
                truth, estimate, example = (
                    pd.DataFrame({k: v[:] for k, v in file[name].items()}) for name in _TABLES
                )
                return cls(truth, estimate, example, file["floor"][:] if "floor" in file else None)
        except (OSError, KeyError):
            raise InputError(f"{path} is damaged") from None


class Results(NamedTuple):
    """What a task's test gives.

    Attributes:
        scores: Numbers by name, for `test` in `metrics.json`.
        predictions: If there are any, the report adds each parameter's errors and their figures.
    """

    scores: dict[str, Any]
    predictions: Predictions = Predictions()
