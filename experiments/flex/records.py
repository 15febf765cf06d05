"""What the scripts here share: where results go, and what is recorded of a run."""

import argparse
import json
import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import jensenshannon
from scipy.stats import gaussian_kde

from gravibert.events.analysis import Analysis, analyse
from gravibert.storage.files import write_json

RESULTS = Path(__file__).parent / "results"
IMAGES = Path(__file__).parents[2] / "docs" / "images"


def load(name: str) -> dict[str, Any]:
    """The entries of `results/<name>.json` so far."""
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def keep(name: str, key: str, entry: dict[str, Any]) -> None:
    """Add an entry to `results/<name>.json`, and show it."""
    rounded = json.loads(json.dumps(entry), parse_float=lambda text: float(f"{float(text):.6g}"))
    write_json(RESULTS / f"{name}.json", load(name) | {key: rounded})
    print(key, rounded, flush=True)


def run_parts(description: str, *parts: Callable[[Path], None]) -> None:
    """The command line of a script whose parts each take the data folder."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds events/, noise/ and psd/")
    parser.add_argument("parts", nargs="*", default=list(named))
    options = parser.parse_args()
    for chosen in options.parts:
        named[chosen](options.data)


def js_bits(ours: pd.Series, theirs: pd.Series) -> float:
    """From Gaussian KDEs with Scott's rule, on 100 points over the joint range."""
    ours, theirs = ours - theirs.mean(), theirs - theirs.mean()
    grid = np.linspace(min(ours.min(), theirs.min()), max(ours.max(), theirs.max()), 100)
    return float(jensenshannon(gaussian_kde(ours)(grid), gaussian_kde(theirs)(grid), base=2) ** 2)


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measured_analysis(*args: Any, **kwargs: Any) -> tuple[Analysis, dict[str, Any]]:
    """`analyse`, and its figures. The times include all set-up, and drawing the marginalised parameters."""
    began = time.process_time()
    analysis = analyse(*args, **kwargs)
    entry = {
        "reason": analysis.reason,
        "likelihood_calls": analysis.likelihood_calls,
        "seconds": analysis.seconds,
        "cpu_seconds": time.process_time() - began,
    }
    if flex := analysis.flex:
        entry |= {
            "cycles": len(flex.cycles),
            "ess_fraction": flex.posterior.ess_fraction,
            "effective_samples": flex.posterior.effective_samples,
            "log_bayes_factor": flex.posterior.log_evidence,
            "log_bayes_factor_error": flex.posterior.log_evidence_error,
        }
    return analysis, entry
