"""Resuming a run whose likelihood is slow, and may have been edited since.

The cycle's own checkpoint is written before each training. The journal keeps every likelihood value, so a
run that goes on from that checkpoint, or from the start, with the same seed gets its earlier values back.
"""

import logging
import shutil
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gravibert.flex import storage
from gravibert.flex.problem import same_values
from gravibert.flex.workers import Evaluate

log = logging.getLogger(__name__)

_KIND = "flex-journal"
_BETWEEN_BATCHES = 5.0
"""The journal is saved after each batch, unless the last save was within this many seconds."""
_CHECK_EVERY = 10
"""One stored value in this many is computed again before any is trusted..."""
_CHECK_ENDS = 50
"""...as are this many of the first, and of the highest."""


class Journal:
    """A batched log-likelihood that remembers its values in a folder.

    Args:
        identity: Whatever else must be unchanged for a run to go on, as builtins.
        prior: The prior's values at fixed points of the unit cube, which must be unchanged too.
        interval: The seconds between saves within a batch.
    """

    def __init__(
        self,
        folder: Path,
        evaluate: Evaluate,
        identity: Mapping[str, Any],
        prior: np.ndarray,
        interval: float,
    ) -> None:
        self._file, self._evaluate, self._interval = folder / "journal.npz", evaluate, interval
        self._identity, self._prior = dict(identity), prior
        self._known: dict[bytes, float] = {}
        self._began = self._saved = time.perf_counter()
        # The name ties the checkpoint to this journal, even if another run writes to the same folder.
        self.checkpoint = folder / f"cycle-{uuid.uuid4().hex[:8]}.npz"
        self.seed = 0
        self.finished = False

    @property
    def seconds(self) -> float:
        """Spent on this run, over all its restarts."""
        return time.perf_counter() - self._began

    def open(self, seed: int, resume: bool, any_seed: bool) -> None:
        """Go on with the run in the folder if it is this one; otherwise move it to `FOLDER.old`.

        An unfinished run keeps its own seed, because bilby_pipe draws a new one at each restart. So does a
        finished one, with `any_seed`.
        """
        self.seed, folder = seed, self._file.parent
        if not self._file.exists():
            return
        reason = "resume is off"
        if resume:
            header, arrays = storage.load(self._file, _KIND)
            repeated = header["finished"] and header["seed"] != seed and not any_seed
            if not (reason := "it had another seed" if repeated else self._difference(header, arrays)):
                self._restore(header, arrays)
                return
        aside = folder.with_name(f"{folder.name}.old")
        shutil.rmtree(aside, ignore_errors=True)
        folder.rename(aside)
        log.warning("Starting afresh, and moving the earlier run to %s: %s", aside, reason)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        keys = [row.tobytes() for row in values]
        new = [index for index, key in enumerate(keys) if key not in self._known]
        for index, value in zip(new, self._evaluate(values[new]), strict=True):
            self._known[keys[index]] = value
            self._save_after(self._interval)
        self._save_after(_BETWEEN_BATCHES if self._file.exists() else 0)
        return np.array([self._known[key] for key in keys])

    def save(self) -> None:
        if self._known:
            header = {
                "identity": self._identity,
                "seed": self.seed,
                "finished": self.finished,
                "checkpoint": self.checkpoint.name,
                "seconds": self.seconds,
            }
            arrays = {
                "prior": self._prior,
                "values": np.frombuffer(b"".join(self._known)).reshape(len(self._known), -1),
                "log_likelihood": np.array(list(self._known.values())),
            }
            storage.save(self._file, _KIND, header, arrays)
        self._saved = time.perf_counter()

    def _save_after(self, seconds: float) -> None:
        if time.perf_counter() - self._saved >= seconds:
            self.save()

    def _difference(self, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
        """Why the stored run is not this one, or nothing."""
        for key, value in self._identity.items():
            if header["identity"].get(key) != value:
                return f"it had other {key}"
        if not same_values(self._prior, arrays["prior"]):
            return "it had other priors"
        stored = arrays["log_likelihood"]
        first, highest = np.arange(len(stored))[:_CHECK_ENDS], np.argsort(stored)[-_CHECK_ENDS:]
        for rows in np.union1d(first, highest), np.arange(_CHECK_ENDS, len(stored), _CHECK_EVERY):
            if not np.allclose(list(self._evaluate(arrays["values"][rows])), stored[rows], 1e-11, 1e-6):
                return "its likelihood gave other values"
        return ""

    def _restore(self, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        keys = (row.tobytes() for row in arrays["values"])
        self._known = dict(zip(keys, arrays["log_likelihood"].tolist(), strict=True))
        self.seed = header["seed"]
        self.checkpoint = self._file.with_name(header["checkpoint"])
        self._began -= header["seconds"]
        log.info("Going on with seed %d and %d likelihood values", self.seed, len(self._known))
