"""Where its authors say that FLEX fails: loud signals, broad priors, and other waveforms.

python -m experiments.flex.limits

Each case is the example injection, analysed twice with different seeds. Two runs that agree on the evidence
and the posterior are a check that does not rest on the ESS.
"""

import tempfile
from pathlib import Path

import numpy as np

from experiments.flex.records import js_bits, keep, measured_analysis
from gravibert.events.inputs import load_event
from gravibert.events.parametrisation import SOURCE_PARAMETERS
from gravibert.events.settings import Infer, Injection

BROAD = "chirp_mass = UniformInComponentsChirpMass(name='chirp_mass', minimum=10, maximum=150)"
CASES = {
    "SNR 60, two detectors": ("H1 L1", Injection(snr=60), "IMRPhenomD", None),
    "SNR 60, three detectors": ("H1 L1 V1", Injection(snr=60, theta_jn=1.2), "IMRPhenomD", None),
    "chirp mass 10-150, source at 12": ("H1 L1", Injection(chirp_mass=12, snr=14), "IMRPhenomD", BROAD),
    "chirp mass 10-150, source at 120": ("H1 L1 V1", Injection(chirp_mass=120, snr=20), "IMRPhenomD", BROAD),
    "IMRPhenomXAS": ("H1 L1 V1", Injection(mass_ratio=0.4, snr=25), "IMRPhenomXAS", None),
    "one detector": ("L1", Injection(snr=15), "IMRPhenomD", None),
}


def run(name: str, prior_file: Path) -> None:
    """Analyse one of `CASES` twice. Its prior is written to `prior_file`."""
    detectors, injection, approximant, prior = CASES[name]
    prior_file.write_text(prior or "")
    event = load_event(
        Infer(
            gps=1126259462.4,
            detectors=detectors.split(),
            injection=injection,
            approximant=approximant,
            prior=prior and str(prior_file),
        )
    )
    (first, entry), (second, again) = (
        measured_analysis(event.segment, event.priors, approximant, seed=s) for s in (1, 2)
    )
    one, other = first.runs[-1].samples, second.runs[-1].samples
    largest = max(js_bits(one[each], other[each]) for each in SOURCE_PARAMETERS)
    rank = float(np.mean(one["chirp_mass"] < injection.chirp_mass))
    keep("limits", name, {"runs": [entry, again], "largest_js_bits": largest, "chirp_mass_rank": rank})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            run(case, Path(folder) / "case.prior")
