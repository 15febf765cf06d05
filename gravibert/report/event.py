"""The page of one event."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from matplotlib import style

from gravibert.likelihood.aligned import Segment
from gravibert.report.event_figures import corner_figure, cycles_figure, sky_figure, strain_figure
from gravibert.report.page import write_page

_ROWS = {
    "chirp_mass": "Msun (detector)",
    "mass_1": "Msun (detector)",
    "mass_2": "Msun (detector)",
    "mass_ratio": "",
    "chi_eff": "",
    "chi_1": "",
    "chi_2": "",
    "luminosity_distance": "Mpc",
    "theta_jn": "rad",
    "ra": "rad",
    "dec": "rad",
    "geocent_time": "s after gps",
    "network_optimal_snr": "",
}


@style.context("default")  # importing gwpy restyles every plot
def write_event_report(
    path: Path,
    summary: Mapping[str, Any],
    samples: pd.DataFrame | None,
    segment: Segment,
    best_fit: np.ndarray,
) -> None:
    """Write an event's `report.html`, with or without an answer.

    Args:
        path: The file to write.
        summary: The content of `summary.json`.
        samples: The posterior, or None if there is no answer.
        segment: The data that were analysed.
        best_fit: The strain of the best-fitting waveform, in the layout of the segment's.
    """
    truth = summary["injection"] or {}
    kind = "Injection" if truth else "Event"
    from_flex = "cycles" in summary
    write_page(
        path,
        "event.html",
        title=f"{kind} at GPS {summary['gps']} in {', '.join(summary['detectors'])}",
        summary=summary,
        rows=interval_rows(summary) if "parameters" in summary else [],
        corner=None if samples is None else corner_figure(samples, truth),
        sky=sky_figure(samples, truth) if from_flex and samples is not None else None,
        strain=strain_figure(segment, best_fit, summary["gps"]),
        cycles=cycles_figure(summary["cycles"], summary["settings"]["flex"]["min_ess_fraction"])
        if from_flex
        else None,
        settings=yaml.safe_dump(summary["settings"], sort_keys=False),
    )


def interval_rows(summary: Mapping[str, Any]) -> list[list[str]]:
    """A header, then a row for each parameter, with as many digits as its interval's width deserves."""
    rows = [["parameter", "median", "90% interval", "unit"]]
    for name, unit in ((name, unit) for name, unit in _ROWS.items() if name in summary["parameters"]):
        lower, median, upper = (summary["parameters"][name][key] for key in ("lower", "median", "upper"))
        if name == "geocent_time":
            lower, median, upper = (time - summary["gps"] for time in (lower, median, upper))
        digits = max(0, 1 - math.floor(math.log10(upper - lower))) if upper > lower else 4
        rows.append([name, f"{median:.{digits}f}", f"{lower:.{digits}f} to {upper:.{digits}f}", unit])
    return rows
