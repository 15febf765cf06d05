"""The shipped network's calibration, refusals and speed, without the generator of its training data.

    python -m experiments.network DATA [gaussian real noise speed]

Sources come from bilby's priors and are injected as `infer` injects them. They are kept by their observed
SNR. Only those with an optimal SNR below 2 are passed over unseen, to save time.
"""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from timeit import repeat

import numpy as np
import pandas as pd
import torch
from matplotlib import style

from experiments.flex.records import IMAGES, keep, run_parts
from gravibert.data.lvk.window import MERGER, window_of
from gravibert.data.segment import Layout, recorded_segment
from gravibert.data.strain.files import read_strain
from gravibert.events.injection import add_noise, silent_segment
from gravibert.events.parametrisation import SOURCE_PARAMETERS
from gravibert.events.prediction import load_network, predict
from gravibert.events.priors.defaults import default_priors
from gravibert.likelihood.aligned import Projector, Segment
from gravibert.physics.curves import find_curve, read_curve
from gravibert.physics.parameters import LEVELS
from gravibert.physics.templates import derived
from gravibert.report.calibration import p_values, pp_figure
from gravibert.tasks.ranking import TESTED, describe
from gravibert.trained.amortised import named

GPS, COUNT, CHECKED = 1e9, 1000, 100
NETWORK = load_network()

Injected = Iterator[tuple[Segment, dict[str, float]]]


def gaussian(data: Path) -> None:
    """In turn: O3's measured curves, which training has not seen, with several networks; O4's; and O1's."""
    o3 = {"H1": "aligo_O3actual_H1", "L1": "aligo_O3actual_L1", "V1": "avirgo_O3actual"}
    o3 = {detector: f"{data}/psd/{name}.txt" for detector, name in o3.items()}
    networks = [{name: o3[name] for name in names.split()} for names in ("H1 L1", "H1 L1 V1", "L1 V1", "H1")]
    networks += [
        {"H1": "aLIGO_O4_high", "L1": "aLIGO_O4_high", "V1": "AdV"},
        {"H1": "aLIGO_mid", "L1": "aLIGO_early"},
    ]
    silences = [
        silent_segment(list(each), [read_curve(find_curve(name)) for name in each.values()], Layout(GPS))
        for each in networks
    ]
    streams = [
        _injections([silence], True, np.random.default_rng([6, index]))
        for index, silence in enumerate(silences)
    ]
    ranks = _calibrate("gaussian", streams)
    with style.context("default"):
        pp_figure(ranks).savefig(IMAGES / "predict-pp.png", dpi=110)


def real(data: Path) -> None:
    """The calibration on injections into real off-source strain."""
    runs = [_segments(folder, 0.25) for folder in sorted((data / "noise").iterdir())]
    _calibrate(
        "real",
        [_injections(each, False, np.random.default_rng([7, index])) for index, each in enumerate(runs)],
    )


def noise(data: Path) -> None:
    """Every 0.2 s of the off-source data; and of a stretch that holds loud glitches, with and without L1."""
    glitchy = _segments(data / "events" / "GW190514_065416", 0.2)
    glitchy = [each for each in glitchy if -30 < each.start_time + MERGER - 1241852074.8 < -19]
    quiet = [each for folder in sorted((data / "noise").iterdir()) for each in _segments(folder, 0.2)]
    alone = [each.of([row]) for each in glitchy for row in (0, 1)]
    for name, segments in ("noise", quiet), ("glitches", glitchy), ("glitches in one detector", alone):
        snrs = [float(NETWORK.search(window_of(each)).snr) for each in segments]
        loud = [each for each, snr in zip(segments, snrs, strict=True) if snr >= NETWORK.observing.min_snr]
        keep(
            "network",
            name,
            {"windows": len(segments), "highest_snr": max(snrs), "loud_enough": _verdicts(loud)},
        )


def speed(data: Path) -> None:
    """The time from a segment to 5,000 samples."""
    segment, _ = next(_injections(_segments(data / "noise" / "O3b", 10), False, np.random.default_rng(0)))
    times = repeat(lambda: named(NETWORK.sample(window_of(segment), 5000)[0]), number=1, repeat=50)
    entry = {
        "threads": torch.get_num_threads(),
        "median_seconds": statistics.median(times),
        "longest": max(times),
    }
    keep("network", "speed", entry)


def _segments(folder: Path, step: float) -> list[Segment]:
    strains = [read_strain(path) for path in sorted(folder.glob("*.hdf5"))]
    times = np.arange(strains[0].start + 2.5, strains[0].end - 2.5, step)
    return [recorded_segment(strains, [], Layout(gps)) for gps in times]


def _injections(backgrounds: list[Segment], add_gaussian: bool, rng: np.random.Generator) -> Injected:
    """Each source is projected once, and then laid on one of the backgrounds."""
    projector = Projector(backgrounds[0], NETWORK.approximant, NETWORK.domain.bounds["chirp_mass"][0])
    gps = backgrounds[0].start_time + MERGER
    priors = default_priors(gps, NETWORK.domain.bounds)
    while True:
        for source in pd.DataFrame(
            {name: priors[name].rescale(rng.random(1000)) for name in SOURCE_PARAMETERS}
        ).to_dict("records"):
            background, signal = backgrounds[rng.integers(len(backgrounds))], projector.signal(source)
            if background.optimal_snr(signal) < 2:
                continue
            segment = replace(background, strain=background.strain + signal)
            segment = add_noise(segment, rng) if add_gaussian else segment
            if NETWORK.search(window_of(segment)).within(NETWORK.observing):
                yield segment, source | derived(source) | {"geocent_time": source["geocent_time"] - gps}


def _calibrate(name: str, streams: list[Injected]) -> pd.DataFrame:
    events = [next(stream) for stream in islice(cycle(streams), COUNT)]
    rows = [
        describe(named(NETWORK.sample(window_of(segment), 2000, seed)[0]), truth)
        for seed, (segment, truth) in enumerate(events)
    ]
    ranks = pd.DataFrame(rows)[[f"{each}_rank" for each in TESTED]].set_axis(TESTED, axis=1)
    each, combined = p_values(ranks)
    coverage = {
        f"coverage_{level}": ((ranks - 0.5).abs() <= level / 200).mean().to_dict() for level in LEVELS
    }
    verdicts = _verdicts([segment for segment, _ in events[:CHECKED]])
    keep(
        "network",
        name,
        {"injections": COUNT, "combined_p": combined, "p": each, **coverage, "verdicts": verdicts},
    )
    return ranks


def _verdicts(segments: list[Segment]) -> Counter[str]:
    """How often `predict` answers, and how often each check refuses."""
    objections = (predict(segment, NETWORK).verdict.objection for segment in segments)
    return Counter(each.check if each else "answered" for each in objections)


if __name__ == "__main__":
    run_parts(__doc__, gaussian, real, noise, speed)
