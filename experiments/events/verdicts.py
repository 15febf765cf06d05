"""How often do `predict` and `infer` give numbers for noise or a glitch, or refuse a merger?

    python -m experiments.events.verdicts DATA [--part 0 1]

Half of each kind lie in the off-source strain of DATA/noise, which no threshold was set on. Two processes can
share the work as `--part 0` and `--part 1`. It resumes where it stopped, and then prints the manual's table.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.events.draws import Draws, Trial
from experiments.events.trials import recordings
from experiments.flex.records import keep, load
from gravibert.events.analysis import analyse
from gravibert.events.inputs import event_for_network
from gravibert.events.prediction import load_network, predict

COUNTS = {"noise": 150, "glitch": 150, "signal": 200}
SEED = 2027
PARTS = 0, 1
NETWORK = load_network()


def judged(trial: Trial) -> dict[str, Any]:
    """The check that each command refuses the trial by, if any, with default settings."""
    began = time.process_time()
    event = event_for_network(trial.strains, [], trial.gps, NETWORK)
    segment, priors = event.segment, event.priors
    first = predict(segment, NETWORK, candidate=event.candidate).verdict.objection
    analysis = analyse(segment, priors, network=NETWORK, candidate=event.candidate)
    final, about = analysis.verdict.objection, dict(trial.about)
    entry: dict[str, Any] = {
        "predict": first and first.check,
        "infer": final and final.check,
        "cause": analysis.reason,
    }
    if (source := about.pop("source", None)) and analysis.samples is not None:
        names = "chirp_mass", "mass_ratio", "luminosity_distance"
        entry["ranks"] = {name: float((analysis.samples[name] < source[name]).mean()) for name in names}
        entry["widened"] = [name for name in names if analysis.priors[name] is not priors[name]]
    return about | entry | {"cpu_seconds": time.process_time() - began}


def run(data: Path, part: int) -> None:
    """Judge the trials of this part that have no result yet."""
    folders = sorted((data / "noise").iterdir())
    stretches = [(each, recordings(each)[0].start + 3, recordings(each)[0].end - 3) for each in folders]
    draws = Draws(data, stretches, SEED)
    for kind, count in COUNTS.items():
        for index in range(count):
            if index // 2 % len(PARTS) == part and f"{kind} {index}" not in load(f"verdicts-{part}"):
                keep(f"verdicts-{part}", f"{kind} {index}", judged(draws.trial(kind, index)))


def show() -> None:
    """Print how often each command answered, and how often each check refused, for each kind of trial."""
    trials = pd.DataFrame({key: entry for part in PARTS for key, entry in load(f"verdicts-{part}").items()}).T
    trials["kind"] = [key.split()[0] for key in trials.index]
    trials["real"] = [int(key.split()[1]) % 2 == 1 for key in trials.index]
    for (kind, real), rows in trials.groupby(["kind", "real"]):
        outcomes = {
            name: rows[name].fillna("answered").value_counts().to_dict() for name in ("infer", "predict")
        }
        print(kind, "in real noise" if real else "in Gaussian noise", len(rows), outcomes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds noise/ and psd/")
    parser.add_argument("--part", type=int, nargs="*", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    for chosen in options.part:
        run(options.data, chosen)
    show()
