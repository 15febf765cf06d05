"""Every command and example in the docs and in `--help` runs, on small settings, in one process."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest

from gravibert.physics.curves import find_curve
from tests.gwosc_mock import GPS, START, file_name
from tests.strain import merger_in_white_noise

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
TEXT = "\n".join(
    path.read_text("utf-8")
    for path in [*PAGES, *sorted(ROOT.glob("conf/*.yaml"))]
    if path.stem != "extending"
)  # which has its own test

RUNNER = """
import json, runpy, sys
for step in json.load(sys.stdin):
    print("Running", step, flush=True)
    if isinstance(step, str):
        exec(step, {})
    else:
        sys.argv = step
        runpy.run_module(step[0], run_name="__main__", alter_sys=True)
"""
QUICK_FLEX = [
    "flex.samples=300",
    "flex.check_samples=300",
    "flex.design.prior_calls=1000",
    "flex.scouts=2",
]


def commands(*names):
    lines = re.findall(rf"(?m)^ *python -m (gravibert\.(?:{'|'.join(names)}) .*)$", TEXT)
    found = dict.fromkeys(tuple(shlex.split(line, comments=True)) for line in lines)
    return [
        list(words) for words in found if "hydra/launcher=slurm" not in words
    ]  # `make slurm-test` has that


def examples(*pages):
    text = "\n".join((ROOT / "docs" / f"{page}.md").read_text("utf-8") for page in pages)
    return re.findall(r"(?s)```python\n(.*?)```", text)


def run(steps, folder, **environment):
    done = subprocess.run(
        [sys.executable, "-c", RUNNER],
        input=json.dumps(steps),
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-1500:] + done.stderr[-3000:]
    assert done.stdout.count("Running ") == len(steps) > 5
    return done.stdout


def test_training(small, trained, cache_dir, tmp_path):
    shutil.copytree(trained("model=compact"), tmp_path / "runs/RUN")
    shutil.copytree(ROOT / "tests/formats/v1/results", tmp_path / "runs/results/compact")
    shutil.copy(find_curve("ET_D"), tmp_path / "my_curve.txt")
    (tmp_path / "experiments").symlink_to(ROOT / "experiments")
    (tmp_path / "my_strain").mkdir()
    merger_in_white_noise(START, GPS)[0].write(tmp_path / "my_strain/H1.hdf5")
    lvk = [
        "protocol.count=200",
        "val_size=2",
        "test_size=2",
        "model.matched.templates=8",
        "optim.batch_size=8",
    ]
    brief = {
        "gravibert.train": lambda words: (
            [*(lvk if "+experiment=posterior_lvk" in words else small), "optim.steps=1", "logger=none"]
            + ["optim.batch_size=2", "val_size=2", "test_size=2"] * ("+experiment=pretrain_et" in words)
            + ["pretrain_steps=1"] * ("+experiment=quickstart" in words)
        ),
        "gravibert.simulate": lambda words: small,
        "gravibert.evaluate": lambda words: [f"cache_dir={cache_dir}", "mc_passes=2", "logger=none"],
        "gravibert.tables": lambda words: ["logger=none"],
    }
    steps = [
        [*words, *brief[words[0]](words)] for words in commands("train", "simulate", "evaluate", "tables")
    ]
    run([*steps, *examples("training", "models", "design")], tmp_path)


def test_events(gwosc, tmp_path):
    for series in merger_in_white_noise(START, GPS):
        name = series.name[:2]
        with h5py.File(gwosc.files / file_name(name), "r+") as file:
            file["strain/Strain"][:] = series.value
        shutil.copy(gwosc.files / file_name(name), tmp_path / f"{name}.hdf5")
        series.write(str(tmp_path / f"{name}.gwf"))
        (tmp_path / f"{name}.txt").write_text("10 6.6e-24\n2000 6.6e-24\n")
    prior, *code = examples("priors", "events", "predict", "flex", "bilby")
    (tmp_path / "my.prior").write_text(re.sub("minimum=8, maximum=15", "minimum=20, maximum=40", prior))
    run([*commands("predict"), *([*words, *QUICK_FLEX] for words in commands("infer")), *code], tmp_path)


def test_every_make_target_exists_and_every_experiment_has_one():
    targets = set(re.findall(r"(?m)(?:^|`)make ([a-z-]+)", TEXT))
    recipes = subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, capture_output=True, text=True)
    assert recipes.returncode == 0, recipes.stderr
    for module in re.findall(r"python -m (experiments[\w.]+)", TEXT):
        assert f"-m {module}" in recipes.stdout


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                anchor
            )
