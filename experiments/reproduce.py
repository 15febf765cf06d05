"""`make reproduce-tables`: run the paper's sweeps, save their results, and build the tables.

What is finished is skipped, what was cut off resumes, and what a changed setting made stale runs again.
"""

import argparse
import logging
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

from experiments import measurements
from experiments.forking import ForkServer
from experiments.sweeps import DECLARED, Job, Scale, Sweep
from gravibert import tables
from gravibert.cli import compose
from gravibert.console import duration, print_table
from gravibert.data.corpus import PARTS
from gravibert.data.signals import Dataset
from gravibert.errors import GravibertError, require
from gravibert.nn.hardware import choose_device
from gravibert.settings import INCIDENTAL, Tables, Train
from gravibert.storage.files import stamp, write_json
from gravibert.training import cost
from gravibert.training.fit import make_task
from gravibert.training.plan import Plan
from gravibert.training.simulation import announce_simulation, simulate

log = logging.getLogger("gravibert")


def reproduce(scale: Scale, results: Path, launcher: str, launcher_settings: list[str]) -> list[str]:
    """Run what is missing, save the results, and return the names of the sweeps that are still unfinished.

    Args:
        scale: The scale to run at.
        results: The folder for its results.
        launcher: The name of a Hydra launcher.
        launcher_settings: Overrides for Hydra itself.
    """
    sweeps = scale.sweeps()
    finished = {sweep.name: sweep.gather(results) for sweep in sweeps}  # in order, so each finds its start
    shown = [each for each in scale.overrides if not each.startswith(INCIDENTAL)]
    about = {"name": scale.name, "note": scale.note, "seeds": scale.seeds, "overrides": shown}
    write_json(results / "scale.json", stamp("results") | about)
    for dataset in announce(sweeps, finished):
        simulate(dataset, PARTS, floor=True)
    with ForkServer() as server:
        for index, sweep in enumerate(sweeps, start=1):
            if len(finished[sweep.name]) < len(sweep.jobs):
                log.info("\nSweep %d of %d: %s", index, len(sweeps), sweep.name)
                sweep.launch(server, launcher, launcher_settings)
                finished[sweep.name] = sweep.gather(results)
    measure(next(sweep for sweep in sweeps if sweep.name == "finetune"), results)
    return [sweep.name for sweep in sweeps if len(finished[sweep.name]) < len(sweep.jobs)]


def announce(sweeps: list[Sweep], finished: dict[str, dict[Job, Plan]]) -> list[Dataset]:
    """Print the plan and its cost, and return one data set for each store of waveforms.

    Args:
        sweeps: All the sweeps of one scale.
        finished: The finished jobs of each, by its name.
    """
    tasks: dict[str, Train] = {}
    stores: dict[Path, Dataset] = {}

    @cache
    def pace(task: str) -> float:
        return cost.seconds_per_signal(
            make_task(tasks[task]), Dataset(tasks[task]), choose_device(tasks[task].trainer.accelerator)
        )

    rows, total = [["Sweep", "Jobs", "Finished", "Time left"]], 0.0
    for sweep in sweeps:
        seconds, done = 0.0, finished[sweep.name]
        for job in (job for job in sweep.jobs if sweep.train and job not in done):
            settings = sweep.settings(job)
            tasks[settings.task], dataset = settings, Dataset(settings)
            stores[dataset.store.folder] = Dataset(replace(settings, size="all"))
            seconds += pace(settings.task) * sum(cost.workload(settings, dataset))
        rows.append(
            [sweep.name, str(len(sweep.jobs)), str(len(done)), duration(seconds) if sweep.train else ""]
        )
        total += seconds
    scale = sweeps[0].scale
    print_table(rows, f"Scale {scale.name}: {scale.note}")
    log.info("Training takes about %s here, one job at a time.", duration(total))
    for dataset in stores.values():
        announce_simulation(dataset, PARTS, floor=True)
    return list(stores.values())


def measure(finetune: Sweep, results: Path) -> None:
    """Save the results that belong to no job: Figure 1, Table 9 and the predictor that sees only the length.

    Args:
        finetune: The sweep whose first large run is timed. Nothing is saved while that run is unfinished.
        results: The folder of this scale's results.
    """
    job = Job(size="large", snr=10, seed=0)
    plan, settings = finetune.finished().get(job), finetune.settings(job)
    for name in "spectra", "length_only", "latency":
        (results / f"{name}.json").unlink(missing_ok=True)
    if plan is not None:
        write_json(results / "spectra.json", measurements.spectra(settings))
        write_json(results / "length_only.json", measurements.length_only(settings))
        write_json(results / "latency.json", measurements.latency(settings, plan.folder))


def main(arguments: list[str] | None = None) -> None:
    """Run the sweeps and build the tables.

    Args:
        arguments: The command line; by default, this process's.
    """
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--scale", choices=DECLARED["scales"], help="by default, paper on GPUs and else compact"
    )
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--launcher", choices=["basic", "joblib", "slurm", "submitit_local"], default="basic")
    parser.add_argument("--plan", action="store_true", help="only print what is left to do, and its cost")
    parser.add_argument("overrides", nargs="*", help="Hydra overrides for every job")
    options = parser.parse_args(arguments)
    on_gpus = options.launcher == "slurm" or choose_device().type == "cuda"  # a login node has none itself
    log.addHandler(logging.StreamHandler(sys.stdout))
    log.setLevel(logging.INFO)
    for_hydra = [each for each in options.overrides if each.lstrip("+").startswith("hydra.")]
    for_jobs = [each for each in options.overrides if each not in for_hydra]
    try:
        scale = Scale.declared(options.scale or ("paper" if on_gpus else "compact"), options.seeds, for_jobs)
        common = compose("train", Train, *for_jobs)
        if options.plan:
            sweeps = scale.sweeps()
            announce(sweeps, {sweep.name: sweep.finished() for sweep in sweeps})
            return
        results = Path(common.runs_dir, "results", scale.name)
        unfinished = reproduce(scale, results, options.launcher, for_hydra)
        published = Path(__file__).parent / "published.yaml"
        logger = replace(common.logger, tags=[scale.name])
        tables.run(Tables(str(results), str(published), str(Path(common.runs_dir, "tables")), logger))
        require(not unfinished, f"jobs failed in {', '.join(unfinished)}; the same command runs them again")
    except (GravibertError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped; the same command goes on from here.")


if __name__ == "__main__":
    main()
