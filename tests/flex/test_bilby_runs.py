"""The plug-in among bilby's users: their prior dicts, result files, inis, restarts and pools."""

import logging
import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import bilby
import numpy as np
import pytest
from bilby.core import prior

from gravibert.errors import GravibertError, InputError
from gravibert.flex import Settings
from gravibert.flex.plugin import Flex
from gravibert.flex.settings import Design, Training

TINY = Settings(
    design=Design(prior_calls=400, stage_calls=200),
    training=Training(width=16, blocks=1, epochs=30),
    check_samples=200,
    samples=1000,
    scouts=2,
)
NOISE = -1000.0


class Peak(bilby.Likelihood):
    """A normalised Gaussian, times `exp(NOISE)`. It sends its process a signal at one of its calls."""

    def __init__(self, sigma=1.0, stop=(0, None), **means):
        super().__init__()
        self.sigma, self.stop, self.means = sigma, stop, means or {"x": 1.0, "y": -2.0}
        self.calls, self.owner = 0, os.getpid()

    def log_likelihood(self, parameters):
        self.calls += 1
        if self.calls == self.stop[0]:
            os.kill(self.owner, self.stop[1])
        squares = sum((parameters[name] - mean) ** 2 for name, mean in self.means.items()) / self.sigma**2
        return NOISE - squares / 2 - len(self.means) * np.log(self.sigma * np.sqrt(2 * np.pi))

    def noise_log_likelihood(self):
        return NOISE


def box(width=6, kind=prior.PriorDict):
    return kind({name: prior.Uniform(-width, width) for name in "xy"})


def solve(folder, likelihood=None, priors=None, **options):
    options = {"settings": TINY, "sampling_seed": 1, "save": False} | options
    return bilby.run_sampler(
        likelihood or Peak(), priors or box(), sampler="flex", outdir=str(folder), **options
    )


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return solve(tmp_path_factory.mktemp("whole"), save="hdf5")


def test_bbh_priors_with_a_constraint(tmp_path):
    """The constraint cuts the peak in half, and leaves three quarters of the prior."""
    priors = bilby.gw.prior.BBHPriorDict(
        {
            "chirp_mass": prior.Uniform(20, 40),
            "mass_ratio": 1,
            "phase": prior.Uniform(-10, 10, boundary="periodic"),
            "mass_1": prior.Constraint(25 * 2**0.2, 100),
        }
    )
    result = solve(tmp_path, Peak(chirp_mass=25, phase=-2), priors, use_ratio=False)
    np.testing.assert_allclose(result.posterior[["chirp_mass", "phase"]].mean(), [25.8, -2], atol=0.12)
    assert result.log_bayes_factor == pytest.approx(np.log(0.5 / 300), abs=0.08)
    np.testing.assert_allclose(result.posterior["log_prior"], -np.log(300), atol=0.01)


def around(reference, x):
    return reference | {"mu": x if x > -100 else 0}


def twice(reference, y):
    return {"peak": 2 * y}


def test_conditional_and_derived_parameters(tmp_path):
    """z = 2y has a prior variance of 8, and is measured as 3 with a variance of 1."""
    priors = prior.ConditionalPriorDict(
        {
            "z": prior.ConditionalDeltaFunction(twice, peak=0),
            "y": prior.ConditionalGaussian(around, mu=0, sigma=1),
            "x": prior.Gaussian(0, 1),
        }
    )
    solve(tmp_path, Peak(z=3), priors, save="hdf5")
    result = bilby.read_in_result(tmp_path / "label_result.hdf5")
    np.testing.assert_allclose(result.posterior[["x", "y", "z"]].mean(), [2 / 3, 4 / 3, 8 / 3], atol=0.1)
    assert result.log_bayes_factor == pytest.approx(-0.5 - np.log(18 * np.pi) / 2, abs=0.05)


def test_a_failed_waveform_has_no_likelihood(tmp_path):
    class Failing(Peak):
        def log_likelihood_ratio(self, parameters):
            return self.log_likelihood(parameters) - NOISE if parameters["x"] > -3 else np.nan_to_num(-np.inf)

    assert solve(tmp_path, Failing()).log_bayes_factor == pytest.approx(-np.log(144), abs=0.06)


def test_hdf5_is_read_back(whole):
    read = bilby.read_in_result(Path(whole.outdir) / "label_result.hdf5")
    np.testing.assert_array_equal(read.posterior[list(whole.posterior)], whole.posterior)
    assert read.meta_data["flex"] == whole.meta_data["flex"] and read.sampler_kwargs == whole.sampler_kwargs
    assert read.use_ratio and read.log_evidence == pytest.approx(NOISE - np.log(144), abs=0.06)


def test_bilby_pipes_arguments_and_empty_files(whole, tmp_path, caplog):
    files, folders = Flex.get_expected_outputs(str(tmp_path), "label")
    for file in [*files, tmp_path / "label_result.json"]:
        Path(file).touch()
    for folder in folders:
        Path(folder).mkdir()
    ini = {
        "settings": {"design": {"prior_calls": 4e2, "stage_calls": 200}, "scouts": 2},
        "training": {"width": 16, "blocks": 1, "epochs": 30, "l1": 0},
        "check_samples": 200,
        "samples": 1e3,
        "nlive": 1000,
        "check_point_delta_t": 1800,
    }
    bilby.core.utils.logger.addHandler(caplog.handler)
    try:
        with caplog.at_level(logging.INFO, "bilby"):
            solve(tmp_path, exit_code=77, save="json", **ini)
    finally:
        bilby.core.utils.logger.removeHandler(caplog.handler)
    np.testing.assert_array_equal(bilby.read_in_result(tmp_path / "label_result.json").samples, whole.samples)
    assert "nested samplers: nlive" in caplog.text and "Cycle 1" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"design": {"prior_call": 5}}}, "'flex.design.prior_call'; did you mean prior_calls"),
        ({"max_cycle": 3}, "'flex.max_cycle'; did you mean max_cycles"),
        ({"samples": "many"}, "flex.samples must be a whole number, not 'many'"),
        ({"design": 3}, "flex.design must be a dict"),
        ({"npool": 0}, "flex.npool must be positive, not 0"),
    ],
)
def test_bad_settings_are_named(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Flex(Peak(), box(), str(tmp_path), **options)


def test_a_pool_does_the_work_and_gives_the_same(whole, tmp_path):
    likelihood, others = Peak(), multiprocessing.active_children()
    result = solve(tmp_path, likelihood, npool=2)
    np.testing.assert_array_equal(result.samples, whole.samples)
    assert result.log_evidence == whole.log_evidence
    assert likelihood.calls < 110  # bilby's own checks
    assert set(multiprocessing.active_children()) <= set(others)


@pytest.mark.parametrize(("number", "left"), [(signal.SIGALRM, 1400), (signal.SIGTERM, 300)])
def test_a_signal_ends_the_job_and_its_restart_goes_on(number, left, whole, tmp_path):
    """Stopped in the design, or in the last draw. bilby_pipe draws another seed for the restart."""
    handler, calls = signal.getsignal(number), whole.num_likelihood_evaluations
    with pytest.raises(SystemExit) as stopped:
        solve(tmp_path, Peak(stop=(calls - left + 100, number)), exit_code=77)
    assert stopped.value.code == 77 and signal.getsignal(number) == handler
    result = solve(tmp_path, likelihood := Peak(), sampling_seed=2)
    np.testing.assert_array_equal(result.samples, whole.samples)
    assert likelihood.calls < left + (calls - left) / 10 + 210


@pytest.mark.parametrize(
    ("change", "mean", "width"),
    [({"likelihood": Peak(x=-2, y=1)}, [-2, 1], 12), ({"priors": box(10)}, [1, -2], 20)],
)
def test_another_problems_checkpoint_and_result_are_set_aside(change, mean, width, whole, tmp_path):
    shutil.copytree(whole.outdir, tmp_path, dirs_exist_ok=True)
    whole.save_to_file(outdir=str(tmp_path), extension="json")
    result = solve(tmp_path, **change)
    np.testing.assert_allclose(result.samples.mean(axis=0), mean, atol=0.12)
    assert result.log_bayes_factor == pytest.approx(-2 * np.log(width), abs=0.06)
    assert (tmp_path / "flex_label.old/journal.npz").exists()


@pytest.mark.parametrize(
    "change", [{"resume": False}, {"sampling_seed": 2}, {"scouts": 3}, {"use_ratio": False}], ids=str
)
def test_a_finished_run_is_not_reused_when_another_is_asked_for(change, whole, tmp_path):
    shutil.copytree(whole.outdir, tmp_path, dirs_exist_ok=True)
    with pytest.raises(SystemExit):
        solve(tmp_path, Peak(stop=(300, signal.SIGINT)), **change)
    assert (tmp_path / "flex_label.old/journal.npz").exists()


def test_an_unconverged_run_keeps_its_evidence_and_goes_on(tmp_path):
    strict = {"min_ess_fraction": 0.9999, "refine_stages": 0, "retrain_calls": 100}
    with pytest.raises(GravibertError, match="max_cycles=1"):
        solve(tmp_path, max_cycles=1, **strict)
    with pytest.raises(GravibertError, match="max_cycles=2"):
        solve(tmp_path, likelihood := Peak(), max_cycles=2, **strict)
    result = bilby.read_in_result(tmp_path / "label_unconverged_result.json")
    assert result.log_evidence == pytest.approx(NOISE - np.log(144), abs=0.15)
    assert likelihood.calls < result.num_likelihood_evaluations - 400
