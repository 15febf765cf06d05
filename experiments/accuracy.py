"""`make accuracy`: train `fast` under both protocols at both SNRs, keep the scores, and print them.

    python -m experiments.accuracy [OVERRIDE ...]

Finished runs are not repeated. Overrides, such as budget_minutes=5, go to every run.
"""

import sys
from itertools import product
from pathlib import Path

from gravibert.cli import compose
from gravibert.files import write_json
from gravibert.report.run import read_metrics
from gravibert.report.scores import table
from gravibert.runs.training import train
from gravibert.settings import Train

RESULTS = Path(__file__).parent / "results" / "accuracy"


def main(overrides: list[str]) -> None:
    for protocol, snr in product(("blind", "paper"), (30, 10)):
        settings = compose(
            "train", Train, "+experiment=fast", f"protocol={protocol}", f"snr={snr}", "floor=true", *overrides
        )
        metrics = read_metrics(train(settings))
        write_json(RESULTS / f"{protocol}-snr{snr}.json", metrics)
        print(f"\n{protocol}, SNR {snr}: {metrics['signals_seen']:,} signals on {metrics['hardware']}\n")
        for row in table(metrics["test"]):
            print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main(sys.argv[1:])
