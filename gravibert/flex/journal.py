"""Lets a run resume even if its likelihood is slow, and notices if that has been edited since.

The cycle's own checkpoint is written only before each training, while the journal keeps every likelihood
value. A run that goes on from that checkpoint, or from the start, with the same seed asks for the same points
again, and gets their values from the journal.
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
# The journal is saved after each batch, unless it was last saved less than this many seconds ago.
_BETWEEN_BATCHES = 5.0
# Before stored values are trusted, one in this many is computed again and compared.
_CHECK_EVERY = 10
# This many of the first stored values, and this many of the highest, are computed again too.
_CHECK_ENDS = 50


class Journal:
    """A log-likelihood of batches that saves its values in a folder, and does not compute one twice.

    Args:
        folder: Where the journal and the cycle's checkpoint are kept.
        evaluate: Computes `ln L` at each row of parameter values.
        identity: Everything else that must be unchanged for a run to resume, as built-in types. A key names
            its entry in the message about a change.
        prior: The prior's values at fixed points of the unit cube, which must be unchanged too.
        interval: The seconds between saves within a batch.

    Attributes:
        checkpoint: The file to give to `run` as its checkpoint.
        seed: The seed to give to `run`, once `open` has been called.
        finished: Whether the run has ended. The caller sets it before the last save.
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
        """The seconds that this run has taken, summed over all its restarts."""
        return time.perf_counter() - self._began

    def open(self, seed: int, resume: bool, any_seed: bool) -> None:
        """Resume the run in the folder if it is of the same problem, or else move it to `FOLDER.old`.

        An unfinished run always keeps its own seed, because bilby_pipe draws a new one at each restart.

        Args:
            seed: The seed to use if the run starts afresh.
            resume: Whether an earlier run may be resumed at all.
            any_seed: Whether a finished run is reused even if it had another seed.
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
        """The `ln L` of each row of parameter values, which is computed only if it is not yet known."""
        keys = [row.tobytes() for row in values]
        new = [index for index, key in enumerate(keys) if key not in self._known]
        for index, value in zip(new, self._evaluate(values[new]), strict=True):
            self._known[keys[index]] = value
            self._save_after(self._interval)
        self._save_after(_BETWEEN_BATCHES if self._file.exists() else 0)
        return np.array([self._known[key] for key in keys])

    def save(self) -> None:
        """Write the journal to its folder, unless it holds no value yet."""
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
        """The reason why the stored run is of another problem, or "" if no difference is found."""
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
