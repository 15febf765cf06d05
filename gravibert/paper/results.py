"""The folder of results that the sweeps leave."""

from pathlib import Path
from typing import Any

from gravibert.errors import require
from gravibert.report.predictions import Predictions
from gravibert.storage.files import read_json, read_stamped

SNRS = 10, 30  # at which the paper trains and tests
SIZES = "small", "intermediate", "large"  # the training sets of Tables 1 to 3
TRANSFER_SIZES = "5k", "10k"  # those of Tables 4, 5, 7 and 8
BATCH_SIZES = 1, 8, 32, 64, 128, 250  # the rows of Table 9

Metrics = dict[str, Any]


def job_name(size: str, snr: object, seed: object) -> str:
    """The name of a job's files, such as `large-snr10-seed0`.

    Args:
        size: The name of the training set's size.
        snr: The SNR, or a pattern that stands for it.
        seed: The seed, or a pattern that stands for it.
    """
    return f"{size}-snr{snr}-seed{seed}"


class SavedResults:
    """The saved results of the sweeps at one scale.

    Args:
        folder: Holds `scale.json`, each job's metrics as `SWEEP/JOB.json`, some jobs' predictions as
            `SWEEP/JOB.h5`, and the measurements that belong to no job.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        scale = folder / "scale.json"
        require(scale.exists(), f"{folder} holds no results; `make reproduce-tables` makes them")
        self.scale = read_stamped(scale, "results")

    def read(self, name: str) -> dict[str, Any]:
        """The content of a JSON file, or an empty dict if the file was not made.

        Args:
            name: Its path in the folder, without `.json`.
        """
        path = self.folder / f"{name}.json"
        return read_json(path) if path.exists() else {}

    def seeds(self, size: str, snr: int, *sweeps: str) -> list[tuple[Metrics, ...]]:
        """The metrics of some sweeps side by side: a tuple for each seed that all of them have finished.

        Args:
            size: The name of the training set's size.
            snr: The SNR.
            *sweeps: The names of the sweeps, in the order of each tuple.
        """
        sizes = {"pretrain": "large"}  # one pretraining serves every size
        rows = (
            tuple(self.read(f"{sweep}/{job_name(sizes.get(sweep, size), snr, seed)}") for sweep in sweeps)
            for seed in range(self.scale["seeds"])
        )
        return [row for row in rows if all(row)]

    def predictions(self, sweep: str, snr: int) -> Predictions | None:
        """The test predictions of a sweep's first seed on the large set, if they were saved.

        Args:
            sweep: The name of the sweep.
            snr: The SNR.
        """
        path = self.folder / sweep / f"{job_name('large', snr, 0)}.h5"
        return Predictions.read(path) if path.exists() else None

    def provenance(self, protocol: str, files: str) -> str:
        """The sentences under a table that say at which scale and on which hardware it was made.

        Args:
            protocol: The protocol of the table's runs.
            files: A glob pattern for the files that the table is made from.
        """
        runs = [read_json(path) for path in self.folder.glob(files)]
        hardware = " and ".join(sorted({run["hardware"] for run in runs if "hardware" in run})) or "none"
        scale = self.scale
        changes = f" Overrides: {' '.join(scale['overrides'])}." if scale["overrides"] else ""
        return (
            f"Scale: {scale['name']} ({scale['note']}). Protocol: {protocol}. Hardware: {hardware}."
            f" Seeds: {scale['seeds']}.{changes}"
        )
