"""The folder of results that the sweeps leave."""

from pathlib import Path
from typing import Any

from gravibert.errors import require
from gravibert.report.predictions import Predictions
from gravibert.storage.files import read_json, read_stamped

SNRS = 10, 30
SIZES = "small", "intermediate", "large"
TRANSFER_SIZES = "5k", "10k"
BATCH_SIZES = 1, 8, 32, 64, 128, 250

Metrics = dict[str, Any]


def job_name(size: str, snr: object, seed: object) -> str:
    return f"{size}-snr{snr}-seed{seed}"


class Results:
    """`scale.json`; `SWEEP/JOB.json` for each run's metrics, some with `JOB.h5`; and a few measurements."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        scale = folder / "scale.json"
        require(scale.exists(), f"{folder} holds no results; `make reproduce-tables` makes them")
        self.scale = read_stamped(scale, "results")

    def read(self, name: str) -> dict[str, Any]:
        """What a JSON file holds; nothing if it was not made."""
        path = self.folder / f"{name}.json"
        return read_json(path) if path.exists() else {}

    def seeds(self, size: str, snr: int, *sweeps: str) -> list[tuple[Metrics, ...]]:
        """The runs of these sweeps side by side, for each seed that all have finished."""
        sizes = {"pretrain": "large"}  # one pretraining serves every size
        rows = (
            tuple(self.read(f"{sweep}/{job_name(sizes.get(sweep, size), snr, seed)}") for sweep in sweeps)
            for seed in range(self.scale["seeds"])
        )
        return [row for row in rows if all(row)]

    def predictions(self, sweep: str, snr: int) -> Predictions | None:
        path = self.folder / sweep / f"{job_name('large', snr, 0)}.h5"
        return Predictions.read(path) if path.exists() else None

    def provenance(self, protocol: str, files: str) -> str:
        """What stands under a table that is made from these files."""
        runs = [read_json(path) for path in self.folder.glob(files)]
        hardware = " and ".join(sorted({run["hardware"] for run in runs if "hardware" in run})) or "none"
        scale = self.scale
        changes = f" Overrides: {' '.join(scale['overrides'])}." if scale["overrides"] else ""
        return (
            f"Scale: {scale['name']} ({scale['note']}). Protocol: {protocol}. Hardware: {hardware}."
            f" Seeds: {scale['seeds']}.{changes}"
        )
