"""The whole command, with default settings, on every event of a catalogue.

python -m experiments.flex.catalogue DATA [EVENT ...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from experiments.flex.records import keep

KEPT = ("detectors", "converged", "reason", "notes", "ess_fraction", "likelihood_calls", "log_bayes_factor")


def run(data: Path, name: str, listed: dict[str, Any], folder: Path) -> None:
    """An event's published noise curves are used where the data folder has them."""
    strain, curves = sorted((data / "events" / name).glob("*.hdf5")), sorted((data / "psd").glob(f"{name}_*"))
    lists = [f"{key}=[{','.join(map(str, paths))}]" for key, paths in (("strain", strain), ("psd", curves))]
    command = [sys.executable, "-m", "gravibert.infer", *lists, f"gps={listed['gps']}", f"run_dir={folder}"]
    began = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    cost = {"seconds": time.perf_counter() - began, "cpu_seconds": usage.ru_utime + usage.ru_stime}
    summary = json.loads((folder / "summary.json").read_bytes())
    entry = {key: summary[key] for key in KEPT if key in summary} | cost
    entry |= {"exit_status": os.waitstatus_to_exitcode(status), "peak_megabytes": usage.ru_maxrss / 1024}
    if summary["converged"]:
        interval = summary["parameters"]["chirp_mass"]
        entry |= {
            "chirp_mass": interval,
            "holds_catalogue": interval["lower"] <= listed["chirp_mass_det"][1] <= interval["upper"],
        }
    keep("catalogue", name, entry)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds events/ and psd/")
    parser.add_argument("events", nargs="*")
    arguments = parser.parse_args()
    catalogue = json.loads((arguments.data / "events" / "catalogue.json").read_bytes())
    for event in arguments.events or catalogue:
        with tempfile.TemporaryDirectory() as run_dir:
            run(arguments.data, event, catalogue[event], Path(run_dir))
