"""`predictions.h5`: all that scores and figures are made from."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gravibert.errors import InputError
from gravibert.storage.files import buffered, check_stamp, stamp

_TABLES = "truth", "estimate", "example"


@dataclass(frozen=True)
class Predictions:
    truth: pd.DataFrame  # a row for each test signal, a column for each parameter
    estimate: pd.DataFrame  # as `Predictor.predict` gives it
    example: pd.DataFrame  # the first test signal
    floor: NDArray[np.float32] | None = None  # exact medians of the first rows: (whole, half, quarter bank)

    @property
    def ranks(self) -> pd.DataFrame:
        """The share of a posterior's samples that lie below the truth; no columns for other models."""
        return self.estimate.filter(regex="_rank$").rename(columns=lambda name: name.removesuffix("_rank"))

    def write(self, path: Path, settings: dict[str, Any]) -> None:
        with buffered(path) as buffer, h5py.File(buffer, "w") as file:
            file.attrs.update(stamp("predictions"), settings=json.dumps(settings))
            for name in _TABLES:
                file.create_group(name, track_order=True).update(getattr(self, name).items())
            if self.floor is not None:
                file["floor"] = self.floor

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with h5py.File(path, locking=False) as file:
                check_stamp(file.attrs, path, "predictions")
                truth, estimate, example = (
                    pd.DataFrame({k: v[:] for k, v in file[name].items()}) for name in _TABLES
                )
                return cls(truth, estimate, example, file["floor"][:] if "floor" in file else None)
        except (OSError, KeyError):
            raise InputError(f"{path} is damaged") from None
