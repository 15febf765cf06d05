"""The page on extending gravibert, run outside the checkout against an installed wheel."""

import re
import shlex
import subprocess
import sys

import h5py
import numpy as np
import pytest

from gravibert.report.run import read_metrics
from tests.test_docs import ROOT, run

PAGE = (ROOT / "docs/extending.md").read_text("utf-8")


@pytest.fixture
def installed(tmp_path_factory):
    """A folder that gravibert's wheel was installed into."""
    site = tmp_path_factory.mktemp("site")
    options = "--no-deps", "--no-build-isolation", "--no-index", "--target", site
    subprocess.run([sys.executable, "-m", "pip", "install", *options, ROOT], check=True, capture_output=True)
    return site


def test_a_package_of_ones_own_adds_every_kind_of_class(installed, small, tmp_path):
    package, prediction = re.findall(r"(?s)```python\n(.*?)```", PAGE)
    (tmp_path / "mylab.py").write_text(package)
    rng = np.random.default_rng(0)
    for name, count in ("signals", 40), ("more", 21):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.update(strain=rng.normal(size=(count, 1024)), a=rng.random(count), b=rng.random(count))
            file.attrs["sample_rate"] = 1024

    def brief(line):
        if "quickstart" in line:
            return [*small, "pretrain_steps=1"]
        return ["mc_passes=2", "logger=none", *["optim.steps=2"] * ("signals.h5" in line)]

    lines = re.findall(r"(?m)^python -m (.*)", PAGE.replace("\\\n", " "))
    where = f"import gravibert.cli; assert str(gravibert.cli.CONF).startswith({str(installed)!r})"
    steps = [where, *([*shlex.split(line), *brief(line)] for line in lines), prediction]
    printed = run(steps, tmp_path, PYTHONPATH=str(installed))

    huber, ratio, tones = (read_metrics(tmp_path / "runs" / name) for name in ("huber", "ratio", "tones"))
    assert "mass_1" in huber["test"]["mae"] and "val/mae/mass_1" in huber["history"][-1]
    assert ratio["test"] == {"loss": pytest.approx(ratio["history"][-1]["val/loss"], rel=3), "signals": 6}
    assert "MassRatio" in (tmp_path / "runs/ratio/report.html").read_text("utf-8")
    assert tones["optimizer"] == "mylab.Signs" and list(tones["test"]["mae"]) == ["frequency"]
    assert [row["step"] for row in tones["history"] if "val/weight_norm" in row] == [4, 8, 12]
    assert re.search(r"Printer: 12 .*test/mae/frequency", printed)
    counts = [read_metrics(each)["test"]["signals"] for each in tmp_path.glob("runs/evaluate-*")]
    assert sorted(counts) == [21, 64]
