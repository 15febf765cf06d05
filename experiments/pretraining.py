"""`make pretraining-study`: does pretraining help at 5,000 labels?

    python -m experiments.pretraining [--domains et lv imrphenomd] [OVERRIDE ...]

Each start is tuned alike, on seed 0's validation loss in ET noise, and then run with three seeds. Finished
runs are not repeated. The scores go to runs/results/pretraining.json, and `--show FILE` prints a saved one.
"""

import argparse
import logging
from pathlib import Path
from typing import Any

import pandas as pd

from gravibert.cli import compose
from gravibert.paper.cells import Cell, Table
from gravibert.paper.formats import markdown
from gravibert.paper.tables import first_reaching, lowest_loss
from gravibert.physics.parameters import PARAMETERS
from gravibert.report.run import read_metrics
from gravibert.settings import Train
from gravibert.storage.files import read_json, write_json
from gravibert.training.fit import train

SEEDS = 0, 1, 2
COMMON = "model=compact", "snr=10", "val_size=2k", "test_size=2k", "mc_passes=20", "optim.batch_size=128"
PRETRAINING = {
    "masked latents": ("+experiment=pretrain_et", "optim.lr=1e-3"),
    "clean signal": ("+experiment=denoise_et", "optim.lr=3e-3"),
}
DOMAINS = {"et": "detector=et", "lv": "detector=lv", "imrphenomd": "approximant=imrphenomd"}
RATES = 3e-3, 1e-2, 3e-2


def study(domains: list[str], overrides: list[str]) -> Path:
    def pretrain(start: str, seed: int) -> Path:
        recipe = *PRETRAINING[start], "optim.epochs=4", "optim.validations=16", f"seed={seed}"
        return train(compose("train", Train, *COMMON, *recipe, *overrides))

    def run(domain: str, start: str, rate: float, seed: int) -> dict[str, Any]:
        parent = pretrain(start, seed) if start in PRETRAINING else None
        recipe = "+experiment=scratch_et", "size=5k", "optim.epochs=40", f"optim.lr={rate}", f"seed={seed}"
        origin = f"pretrained='{parent}'" if parent else "pretrained=null"
        metrics = read_metrics(
            train(compose("train", Train, *COMMON, *recipe, DOMAINS[domain], origin, *overrides))
        )
        return {
            "rate": rate,
            "mae": metrics["test"]["mae"],
            "history": [{key: row[key] for key in ("step", "val/loss")} for row in metrics["history"]],
            "pretraining_steps": read_metrics(parent)["steps"] if parent else 0,
            "hardware": metrics["hardware"],
        }

    path = Path(compose("train", Train, *overrides).runs_dir, "results", "pretraining.json")
    saved: dict[str, Any] = {"tuning": {}, "runs": {domain: {} for domain in domains}}
    for start in "scratch", *PRETRAINING:
        saved["tuning"][start] = {rate: lowest_loss(run("et", start, rate, 0)) for rate in RATES}
    for domain in domains:
        for start, losses in saved["tuning"].items():
            saved["runs"][domain][start] = [
                run(domain, start, min(losses, key=losses.get), seed) for seed in SEEDS
            ]
        write_json(path, saved)
    return path


def table(domain: str, runs: dict[str, list[dict[str, Any]]]) -> Table:
    """Seeds are paired with the scratch run of the same seed. Speed-ups count steps, which all cost alike."""

    def row(own: list[dict[str, Any]]) -> dict[str, Cell]:
        pairs = list(zip(runs["scratch"], own, strict=True))
        errors = pd.DataFrame([run["mae"] for run in own])
        gains = 100 * (1 - errors / pd.DataFrame([run["mae"] for run in runs["scratch"]])).mean(axis=1)
        slow, quick = zip(
            *([first_reaching(run, lowest_loss(pair[0]), "step") for run in pair] for pair in pairs),
            strict=True,
        )
        return {name: Cell(errors[name].tolist()) for name in PARAMETERS} | {
            "Mean gain (%)": Cell(gains.tolist()),
            "Speed-up": Cell([b and a / b for a, b in zip(slow, quick, strict=True)]),
            "With pretraining": Cell(
                [b and a / (b + own[0]["pretraining_steps"]) for a, b in zip(slow, quick, strict=True)]
            ),
        }

    note = (
        f"Test MAE, as the mean ± standard deviation of {len(SEEDS)} seeds. {runs['scratch'][0]['hardware']}."
    )
    return Table(
        domain, domain, note, {f"{start} (lr {own[0]['rate']:g})": row(own) for start, own in runs.items()}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--domains", nargs="+", choices=DOMAINS, default=["et"])
    parser.add_argument("--show", type=Path)
    options, others = parser.parse_known_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gravibert").setLevel(logging.INFO)
    for name, results in read_json(options.show or study(options.domains, others))["runs"].items():
        print(markdown(table(name, results)))
