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
    size: str
    snr: int
    seed: int


@dataclass(frozen=True)
class Scale:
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
        clashes = _SWEPT.intersection(map(_section, overrides))
        require(
            not clashes,
            f"the sweeps set {', '.join(sorted(clashes))} themselves; edit experiments/sweeps.yaml",
        )
        require(seeds > 0, "SEEDS must be at least 1")
        return cls(name, seeds, overrides, **DECLARED["scales"][name])

    def sweeps(self) -> list["Sweep"]:
        return [Sweep(self, name, **declared) for name, declared in DECLARED["sweeps"].items()]

    @cached_property
    def links(self) -> Path:
        """Holds a link to each finished run, by sweep and job, for the sweeps that start from it."""
        return Path(_composed("train", Train, *self.overrides).runs_dir, "tables", self.name, "jobs")


@dataclass(frozen=True)
class Sweep:
    scale: Scale
    name: str
    train: list[str] = field(default_factory=list)
    evaluate: list[str] = field(default_factory=list)
    sizes: list[str] = field(default_factory=lambda: ["large"])
    start: str | None = None

    @property
    def jobs(self) -> list[Job]:
        return [Job(*each) for each in product(self.sizes, SNRS, range(self.scale.seeds))]

    def overrides(self, jobs: list[Job]) -> list[str]:
        """The command line for one job, or the multirun that spans several."""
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
        axes = {"size": [scale.sizes[size] for size in sizes], "snr": snrs, "seed": seeds}
        spans = [f"{name}={','.join(map(str, values))}" for name, values in axes.items()]
        start = f"'{self._start('${snr}', '${seed}')}'" if self.start else "null"
        recipe = [*self.train, *scale.train, *(scale.pretrain if pretraining else [])]
        return [*recipe, *spans, f"pretrained={start}", *common, *scale.overrides]

    def settings(self, job: Job) -> Train:
        return _composed("train", Train, *self.overrides([job]))

    def finished(self) -> dict[Job, Plan]:
        """The jobs that are done under today's settings. One whose start is missing is not."""
        plans = {}
        for job in self.jobs:
            if not self.start or self._start(float(job.snr), job.seed).exists():
                plans[job] = self.plan(job)
        return {job: plan for job, plan in plans.items() if plan.finished}

    def launch(self, server: ForkServer, launcher: str, launcher_settings: list[str]) -> None:
        """A job that fails does not stop the others; `finished` tells which did."""
        command = "gravibert.evaluate" if self.evaluate else "gravibert.train"
        arguments = "--multirun", f"hydra/launcher={launcher}", *self.overrides(self.jobs), *launcher_settings
        server.start([command, *arguments])
        server.wait()

    def link(self, finished: dict[Job, Plan]) -> None:
        folder = _emptied(self.scale.links / self.name)
        for (size, snr, seed), plan in finished.items():
            (folder / job_name(size, float(snr), seed)).symlink_to(plan.folder.resolve())

    def save(self, finished: dict[Job, Plan], results: Path) -> None:
        """Replace the sweep's saved results with those of the finished jobs."""
        folder = _emptied(results / self.name)
        for job, plan in finished.items():
            write_json(folder / f"{job_name(*job)}.json", read_metrics(plan.folder))
            if self.name in _DRAWN and (job.size, job.seed) == ("large", 0):
                shutil.copy(plan.folder / "predictions.h5", folder / f"{job_name(*job)}.h5")

    def plan(self, job: Job) -> Plan:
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
