import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import gravibert
from gravibert.errors import InputError
from gravibert.physics.parameters import PARAMETERS
from gravibert.report.predictions import Predictions


@pytest.fixture(scope="module")
def strain(dataset):
    return dataset().open("test").batch(np.arange(6)).strain.numpy()


@pytest.mark.parametrize("model", ["compact", "fast"])
def test_a_notebook_gets_what_the_run_reported(trained, strain, model):
    folder = trained(f"model={model}")
    predicted = gravibert.load(folder / "best.ckpt").predict(strain.astype(float), passes=3)
    assert {*PARAMETERS, *(f"{name}_std" for name in PARAMETERS)} <= set(predicted)
    assert (predicted.filter(like="_std") > 0).all(axis=None)
    assert (predicted.pop("reason") == "").all()
    pd.testing.assert_frame_equal(predicted, Predictions.read(folder / "predictions.h5").estimate)


def test_intervals_are_nested(trained, strain):
    predicted = gravibert.load(trained("model=fast")).predict(strain)
    ordered = predicted[
        [f"mass_1{suffix}" for suffix in ("_lower90", "_lower68", "", "_upper68", "_upper90")]
    ]
    assert (np.diff(ordered, axis=1) >= 0).all()


def test_mc_dropout_is_that_of_whole_passes_with_batch_norm_frozen(trained, strain):
    predictor = gravibert.load(trained(), precision="float32")
    before, state = {k: v.clone() for k, v in predictor.network.state_dict().items()}, torch.get_rng_state()
    predicted = predictor.predict(strain[:2], passes=1500)
    torch.testing.assert_close(predictor.network.state_dict(), before, atol=0, rtol=0)
    assert torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(1)
    network = predictor.network.train()
    network.backbone.extractor.eval()
    draws = network.scaler.inverse(network(torch.from_numpy(strain[1]).expand(1500, -1)))[:, 0, 0]
    assert predicted["mass_1_std"][1] == pytest.approx(draws.std().item(), rel=0.1)
    assert predicted["mass_1"][1] == pytest.approx(draws.mean().item(), abs=0.15 * draws.std().item())


@pytest.mark.parametrize("protocol", ["blind", "paper"])
@pytest.mark.parametrize("model", ["compact", "fast"])
def test_an_answer_does_not_depend_on_its_neighbours(trained, dataset, model, protocol):
    predictor = gravibert.load(trained(f"model={model}", f"protocol={protocol}"), precision="float32")
    strain = dataset(protocol).open("test").batch(np.arange(6)).strain.numpy()
    alone = pd.concat([predictor.predict(row, passes=0) for row in strain], ignore_index=True)
    pd.testing.assert_frame_equal(
        predictor.predict(strain[::-1], passes=0)[::-1].reset_index(drop=True), alone, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: x[:, :-1], r"shape \(n, 4096\).*not \(6, 4095\)"),
        (lambda x: x.T, "shape"),
        (lambda x: x[:0], "shape"),
        (lambda x: [[1.0], [1.0, 2.0]], "shape"),
        (lambda x: x.astype(complex), "real numbers"),
    ],
)
def test_bad_strain_is_refused_by_cause(trained, strain, spoil, cause):
    with pytest.raises(InputError, match=cause):
        gravibert.load(trained()).predict(spoil(strain))


@pytest.mark.parametrize("passes", [1_000_000_000, -1, 2.5])
def test_an_impossible_number_of_passes_gets_one_line(trained, strain, passes):
    with pytest.raises(InputError, match=r"^passes must be a whole number from 0 to 10,000, not \S+$"):
        gravibert.load(trained()).predict(strain, passes)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_other_files_are_refused_by_name_and_nothing_in_them_runs(trained, tmp_path):
    good = trained() / "best.ckpt"
    (tmp_path / "cut.ckpt").write_bytes(good.read_bytes()[:5000])
    torch.save({"state_dict": {}}, tmp_path / "foreign.ckpt")
    torch.save(Trap(tmp_path / "sprung"), tmp_path / "trap.ckpt")
    torch.save(torch.load(good) | {"format_version": 99}, tmp_path / "newer.ckpt")
    causes = {
        "cut": "damaged",
        "foreign": "not a gravibert",
        "trap": "damaged",
        "newer": "newer",
        "absent": "",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=rf"{name}\.ckpt.*{cause}"):
            gravibert.load(tmp_path / f"{name}.ckpt")
    assert not (tmp_path / "sprung").exists()
    with pytest.raises(InputError, match="only pretrained"):
        gravibert.load(trained("task=pretrain"))


def test_predicting_and_training_from_the_cache_leave_the_heavy_libraries_alone(trained, small, tmp_path):
    script = f"""
import runpy, sys, numpy, gravibert
heavy = {{"pycbc", "lal", "gwpy", "bilby", "wandb"}}
gravibert.load({str(trained())!r}).predict(1e-22 * numpy.random.randn(4096))
assert not (heavy | {{"lightning", "hydra"}}) & set(sys.modules)
sys.argv = ["train", *{small!r}]
runpy.run_module("gravibert.train", run_name="__main__")
assert not heavy & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
