"""`make accuracy`: train `fast` under both protocols at both SNRs, and print the scores.

    python -m experiments.accuracy [OVERRIDE ...]

Finished runs are not repeated. Overrides, such as budget_minutes=5, go to every run.
"""

import sys
from pathlib import Path

from gravibert.cli import compose
from gravibert.files import write_json
from gravibert.report.run import read_metrics
from gravibert.report.scores import table
from gravibert.runs.training import train
from gravibert.settings import Train

BUDGETS = {("blind", 10): 10, ("blind", 30): 15, ("paper", 10): 15, ("paper", 30): 10}  # minutes


def main(overrides: list[str]) -> None:
    for (protocol, snr), minutes in BUDGETS.items():
        run = (
            "+experiment=fast",
            f"protocol={protocol}",
            f"snr={snr}",
            f"budget_minutes={minutes}",
            "floor=true",
        )
        settings = compose("train", Train, *run, *overrides)
        metrics = read_metrics(train(settings))
        write_json(Path(settings.runs_dir, "results", "accuracy", f"{protocol}-snr{snr}.json"), metrics)
        print(f"\n{protocol}, SNR {snr}: {metrics['signals_seen']:,} signals on {metrics['hardware']}\n")
        for row in table(metrics["test"]):
            print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main(sys.argv[1:])
