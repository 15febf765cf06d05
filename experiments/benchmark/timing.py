"""Time each case in each of its ways, every one in a new process, and print a Markdown table.

    python -m experiments.benchmark [--compile] [WORD ...]

Words choose the cases whose names hold one. On a GPU, `--compile paper:` takes all the network's figures.
"""

import argparse
import contextlib
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

from joblib.externals.loky import get_reusable_executor

from experiments.benchmark import networks, pipeline
from experiments.benchmark.networks import Work
from gravibert.nn.hardware import describe


class Case(NamedTuple):
    name: str
    prepare: Callable[[str, int], Work]
    size: int
    ways: tuple[str, ...]  # the first is the baseline
    once: bool = False  # a cold start is part of the work


def cases(compiled: bool) -> list[Case]:
    paper = "plain", "float32", "default", *(["compiled"] if compiled else [])
    batch = 250 if networks.DEVICE.type == "cuda" else 16  # plain needs 25 GB for 250
    pair, sampled = ("float32", "default"), partial(networks.paper_prediction, passes=100)
    return [
        *(
            Case("simulation, waveforms", pipeline.simulation, n, ("plain", "python", "command"), True)
            for n in (100, 6000)
        ),
        *(
            Case("loading, batch", pipeline.loading, n, ("plain", "default", "reading only"))
            for n in (16, 512)
        ),
        *(Case("fast: training step, batch", pipeline.fast_step, n, pair) for n in (16, 512)),
        *(Case("fast: prediction on one core, batch", networks.fast_prediction, n, pair) for n in (1, 5000)),
        *(Case("paper: training step, batch", networks.paper_step, n, paper) for n in (2, batch)),
        *(Case("paper: prediction, batch", networks.paper_prediction, n, paper) for n in (1, 250)),
        Case("paper: 100 MC passes, batch", sampled, 1, paper[:3]),
        *(Case("train command, steps of fast", pipeline.train_command, n, pair, True) for n in (2, 150)),
        *(
            Case("evaluate command, signals of compact", pipeline.evaluate_command, n, pair, True)
            for n in (10, 500)
        ),
    ]


def measure(case: Case, way: str, folder: str) -> tuple[float, float]:
    """Median seconds over two seconds of warm calls, and the largest process's peak memory in GB."""
    with contextlib.chdir(folder):
        work, times = case.prepare(way, case.size), list[float]()
        warm_up = 0 if case.once else 3 if way == "compiled" else 1
        while len(times) <= warm_up or (warm_up and sum(times[warm_up:]) < 2):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    get_reusable_executor().shutdown()  # or this process would wait for idle simulation workers
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return statistics.median(times[warm_up:]), peak * (1e-9 if sys.platform == "darwin" else 1.024e-6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument(
        "--compile", action="store_true", help="also time the paper's network under torch.compile"
    )
    options = parser.parse_args()
    print(describe(networks.DEVICE), end="\n\n")
    print("| Case | Way | Time | Speed-up | Peak memory |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for case in cases(options.compile):
            baseline = 0.0
            for way in case.ways if any(word in case.name for word in options.words) else ():
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    seconds, memory = process.submit(measure, case, way, folder).result()
                name, baseline = "" if baseline else f"{case.name} {case.size}", baseline or seconds
                took = f"{seconds:.1f} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"
                print(f"| {name} | {way} | {took} | {baseline / seconds:.2f} | {memory:.1f} GB |", flush=True)
