"""`make accuracy`: train `fast` under both protocols at both SNRs, and print the scores.

    python -m experiments.accuracy [OVERRIDE ...]

Finished runs are not repeated. Overrides, such as seed=1, go to every run. The scores and a
figure of each are copied to runs/results/accuracy.
"""

import sys
from pathlib import Path

from gravibert.cli import compose
from gravibert.report.figures import true_against_predicted
from gravibert.report.predictions import Predictions
from gravibert.report.run import read_metrics, show
from gravibert.settings import Train
from gravibert.storage.files import write_json
from gravibert.training.fit import train

RUNS = ("blind", 10, 7), ("blind", 30, 15), ("paper", 10, 15), ("paper", 10, 30), ("paper", 30, 5)


def main(overrides: list[str]) -> None:
    for protocol, snr, minutes in RUNS:
        run = f"protocol={protocol}", f"snr={snr}", f"budget_minutes={minutes}"
        settings = compose("train", Train, "+experiment=fast", *run, "floor=true", *overrides)
        show(folder := train(settings))
        saved = Path(settings.runs_dir, "results", "accuracy", f"{protocol}-snr{snr}-{minutes}min")
        write_json(saved.with_suffix(".json"), read_metrics(folder))
        figure = true_against_predicted(Predictions.read(folder / "predictions.h5"))
        figure.savefig(saved.with_suffix(".png"), dpi=110)


if __name__ == "__main__":
    main(sys.argv[1:])
