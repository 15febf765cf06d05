"""The sweeps of `sweeps.yaml` at one scale: their jobs, their Hydra multiruns and their results."""

import shutil
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple, Self

import yaml

from experiments.forking import ForkServer
from gravibert.cli import compose
from gravibert.errors import require
from gravibert.paper.results import SNRS, job_name
from gravibert.report.run import read_metrics
from gravibert.settings import Evaluate, Train
from gravibert.storage.files import write_json
from gravibert.training.plan import Plan, plan_evaluation, plan_training

DECLARED = yaml.safe_load((Path(__file__).parent / "sweeps.yaml").read_bytes())

_DRAWN = {"scratch", "finetune"}  # the sweeps whose predictions Figures 6 to 8 show
_SWEPT = {"snr", "seed", "size", "task", "detector", "approximant", "pretrained", "run_dir", "experiment"}

# Hydra takes a third of a second to compose a job's settings, and they are asked for again and again.
_composed = cache(compose)


class Job(NamedTuple):
    """One run of a sweep.

    Args:
        size: The name of its training set's size, such as `large`.
        snr: The SNR of its signals.
        seed: Its seed.
    """

    size: str
    snr: int
    seed: int


@dataclass(frozen=True)
class Scale:
    """How large the sweeps are: one of the `scales` of `sweeps.yaml`, with the user's choices.

    Args:
        name: `paper`, `compact` or `smoke`.
        seeds: How many seeds each sweep has.
        overrides: The user's overrides, which go to every job.
        note: A description, for the plan and the tables.
        sizes: The value of the setting `size` for each name of a size.
        train: Overrides for every training job.
        pretrain: Further overrides for pretraining.
        score: Overrides for every job, including those that only evaluate.
    """

    name: str
    seeds: int
    overrides: list[str]  # the user's
    note: str
    sizes: dict[str, str]
    train: list[str] = field(default_factory=list)
    pretrain: list[str] = field(default_factory=list)
    score: list[str] = field(default_factory=list)

    @classmethod
    def declared(cls, name: str, seeds: int, overrides: list[str]) -> Self:
        """Read a scale from `sweeps.yaml`.

        Args:
            name: The scale's name.
            seeds: How many seeds each sweep has.
            overrides: The user's overrides. A setting that the sweeps vary is refused.
        """
        clashes = _SWEPT.intersection(map(_section, overrides))
        require(
            not clashes,
            f"the sweeps set {', '.join(sorted(clashes))} themselves; edit experiments/sweeps.yaml",
        )
        require(seeds > 0, "SEEDS must be at least 1")
        return cls(name, seeds, overrides, **DECLARED["scales"][name])

    def sweeps(self) -> list["Sweep"]:
        """The sweeps, in an order in which each comes after the one that it starts from."""
        return [Sweep(self, name, **declared) for name, declared in DECLARED["sweeps"].items()]

    @cached_property
    def links(self) -> Path:
        """The folder with a link to each finished run, through which later sweeps find their checkpoints."""
        return Path(_composed("train", Train, *self.overrides).runs_dir, "tables", self.name, "jobs")


@dataclass(frozen=True)
class Sweep:
    """One Hydra multirun over sizes, SNRs and seeds.

    Args:
        scale: The scale that it runs at.
        name: Its name in `sweeps.yaml`.
        train: Its overrides, if it trains.
        evaluate: Its overrides, if it only evaluates.
        sizes: The names of its training sets' sizes.
        start: The sweep whose large run, of the same SNR and seed, each job fine-tunes or evaluates.
    """

    scale: Scale
    name: str
    train: list[str] = field(default_factory=list)
    evaluate: list[str] = field(default_factory=list)
    sizes: list[str] = field(default_factory=lambda: ["large"])
    start: str | None = None

    @property
    def jobs(self) -> list[Job]:
        """Every combination of size, SNR and seed."""
        return [Job(*each) for each in product(self.sizes, SNRS, range(self.scale.seeds))]

    def overrides(self, jobs: list[Job]) -> list[str]:
        """The command line for one job, or for the multirun that spans several.

        Args:
            jobs: The jobs. A multirun of training has every combination of their sizes, SNRs and seeds.
        """
        scale, pretraining = self.scale, self.name == "pretrain"
        common = [
            f"floor={not pretraining}",
            *scale.score,
            f"logger.group={self.name}",
            f"logger.tags=[{scale.name}]",
        ]
        if self.evaluate:
            known = set(Evaluate.__dataclass_fields__) - {"protocol"}
            users = [each for each in scale.overrides if _section(each) in known]
            checkpoints = ",".join(f"'{self._start(float(snr), seed)}'" for _, snr, seed in jobs)
            return [*self.evaluate, f"checkpoint={checkpoints}", *common, *users]
        sizes, snrs, seeds = (dict.fromkeys(axis) for axis in zip(*jobs, strict=True))
        axes = {"size": dict.fromkeys(scale.sizes[size] for size in sizes), "snr": snrs, "seed": seeds}
        spans = [f"{name}={','.join(map(str, values))}" for name, values in axes.items()]
        start = f"'{self._start('${snr}', '${seed}')}'" if self.start else "null"
        recipe = [*self.train, *scale.train, *(scale.pretrain if pretraining else [])]
        return [*recipe, *spans, f"pretrained={start}", *common, *scale.overrides]

    def settings(self, job: Job) -> Train:
        """The settings of a training job.

        Args:
            job: One of `jobs`.
        """
        return _composed("train", Train, *self.overrides([job]))

    def finished(self) -> dict[Job, Plan]:
        """The jobs that are done under the present settings, which a job whose start is missing is not."""
        plans = {}
        for job in self.jobs:
            if not self.start or self._start(float(job.snr), job.seed).exists():
                plans[job] = self.plan(job)
        return {job: plan for job, plan in plans.items() if plan.finished}

    def launch(self, server: ForkServer, launcher: str, launcher_settings: list[str]) -> None:
        """Run the multirun to its end. A failed job stops no other, and `finished` then tells which are done.

        Args:
            server: Starts the multirun in a process of its own.
            launcher: The name of a Hydra launcher.
            launcher_settings: Overrides for Hydra itself.
        """
        command = "gravibert.evaluate" if self.evaluate else "gravibert.train"
        arguments = "--multirun", f"hydra/launcher={launcher}", *self.overrides(self.jobs), *launcher_settings
        server.start([command, *arguments])
        server.wait()

    def gather(self, results: Path) -> dict[Job, Plan]:
        """Link the finished jobs, save their results, and return them.

        Args:
            results: The folder of this scale's results.
        """
        finished = self.finished()
        self.link(finished)
        self.save(finished, results)
        return finished

    def link(self, finished: dict[Job, Plan]) -> None:
        """Replace the sweep's links with links to the finished jobs.

        Args:
            finished: What `finished` gave.
        """
        folder = _emptied(self.scale.links / self.name)
        for (size, snr, seed), plan in finished.items():
            (folder / job_name(size, float(snr), seed)).symlink_to(plan.folder.resolve())

    def save(self, finished: dict[Job, Plan], results: Path) -> None:
        """Replace the sweep's saved results with those of the finished jobs.

        Args:
            finished: What `finished` gave.
            results: The folder of this scale's results.
        """
        folder = _emptied(results / self.name)
        for job, plan in finished.items():
            write_json(folder / f"{job_name(*job)}.json", read_metrics(plan.folder))
            if self.name in _DRAWN and (job.size, job.seed) == ("large", 0):
                shutil.copy(plan.folder / "predictions.h5", folder / f"{job_name(*job)}.h5")

    def plan(self, job: Job) -> Plan:
        """A job's folder, its record and whether it is finished.

        Args:
            job: One of `jobs`.
        """
        if self.evaluate:
            return plan_evaluation(_composed("evaluate", Evaluate, *self.overrides([job])))
        return plan_training(self.settings(job))

    def _start(self, snr: float | str, seed: int | str) -> Path:
        """Links spell the SNR as a float, as Hydra does when it fills in `${snr}`."""
        return self.scale.links / str(self.start) / job_name("large", snr, seed)


def _emptied(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob(job_name("*", "*", "*")):
        stale.unlink()
    return folder


def _section(override: str) -> str:
    return override.lstrip("+").replace("=", ".").split(".")[0]
