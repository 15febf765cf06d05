"""Both commands, with default settings, on every event of a catalogue; and `infer` without its warm start.

    python -m experiments.flex.catalogue DATA [EVENT ...]

It prints the manual's table of events.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments.flex.records import js_bits, keep, load
from gravibert.storage.files import read_json

KEPT = "reason", "notes", "snr", "ess_fraction", "likelihood_calls", "waveform_calls", "log_bayes_factor"
COMMANDS = {"predict": ["predict"], "infer": ["infer"], "cold": ["infer", "warm_start=false"]}
COMPARED = "chirp_mass", "mass_ratio", "chi_eff", "luminosity_distance"


def run(data: Path, name: str, listed: dict[str, Any], folder: Path) -> None:
    """An event's published noise curves are used where the data folder has them."""
    strain, curves = sorted((data / "events" / name).glob("*.hdf5")), sorted((data / "psd").glob(f"{name}_*"))
    lists = [f"{key}=[{','.join(map(str, paths))}]" for key, paths in (("strain", strain), ("psd", curves))]
    entry: dict[str, Any] = {
        kind: measured([*words, *lists, f"gps={listed['gps']}"], folder / kind)
        for kind, words in COMMANDS.items()
    }
    if not any("reason" in each for each in entry.values()):
        samples = {kind: pd.read_csv(folder / kind / "posterior.csv") for kind in COMMANDS}
        for kind in "predict", "infer":
            entry[kind]["bits_from_cold"] = {
                key: js_bits(samples[kind][key], samples["cold"][key]) for key in COMPARED
            }
    keep("catalogue", name, entry | {"catalogue": listed["chirp_mass_det"]})


def measured(arguments: list[str], folder: Path) -> dict[str, Any]:
    """Run a command in a process of its own, and return its time, its memory and its main results."""
    command = [sys.executable, "-m", f"gravibert.{arguments[0]}", *arguments[1:], f"run_dir={folder}"]
    began = time.perf_counter()
    _, _, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    entry: dict[str, Any] = {"seconds": time.perf_counter() - began, "peak_megabytes": usage.ru_maxrss / 1024}
    summary = read_json(folder / "summary.json")
    if "parameters" in summary:
        entry["chirp_mass"] = [*summary["parameters"]["chirp_mass"].values()]
    return entry | {key: summary[key] for key in (*KEPT, "sampling_seconds") if key in summary}


def show() -> None:
    """Print the manual's table, and the figures that its remarks quote."""

    def interval(values: list[float] | None) -> str:
        return "no answer" if values is None else "{1:.1f} ({0:.1f}-{2:.1f})".format(*values)

    print(
        "| Event | Catalogue | `predict` | `infer` | Seconds | Likelihood calls, warm / cold |\n"
        + "|---" * 6
        + "|"
    )
    answered = []
    for name, entry in load("catalogue").items():
        first, warm, cold = (entry[kind] for kind in COMMANDS)
        intervals = " | ".join(
            map(interval, (entry["catalogue"], first.get("chirp_mass"), warm.get("chirp_mass")))
        )
        calls = f"{warm['likelihood_calls']:,} / {cold['likelihood_calls']:,}"
        print(f"| {name} | {intervals} | {first['seconds']:.1f} / {warm['seconds']:.1f} | {calls} |")
        if "chirp_mass" in first and "chirp_mass" in warm:
            answered.append(
                {
                    "holds the catalogue's median": first["chirp_mass"][0]
                    <= entry["catalogue"][1]
                    <= first["chirp_mass"][2],
                    "width over infer's": np.ptp(first["chirp_mass"]) / np.ptp(warm["chirp_mass"]),
                    "calls, warm over cold": warm["likelihood_calls"] / cold["likelihood_calls"],
                    "bits, warm from cold": max(warm["bits_from_cold"].values()),
                    "bits, predict from cold": max(first["bits_from_cold"].values()),
                    "ln B, warm less cold": warm["log_bayes_factor"] - cold["log_bayes_factor"],
                }
            )
    print(pd.DataFrame(answered).astype(float).agg(["min", "median", "max", "sum"]).T)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds events/ and psd/")
    parser.add_argument("events", nargs="*")
    options = parser.parse_args()
    catalogue = read_json(options.data / "events" / "catalogue.json")
    for event in options.events or catalogue:
        with tempfile.TemporaryDirectory() as run_dir:
            run(options.data, event, catalogue[event], Path(run_dir))
    show()
