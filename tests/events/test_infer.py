"""The command, from its settings to its files."""

import json
from dataclasses import replace

import bilby
import numpy as np
import pandas as pd
import pytest
from bilby.core.prior import Constraint, PowerLaw, Uniform

from gravibert.cli import compose
from gravibert.errors import GravibertError, InputError
from gravibert.events.analysis import analyse
from gravibert.events.inputs import load_event
from gravibert.events.run import infer
from gravibert.events.settings import Infer, Injection
from gravibert.flex import Settings, Surrogate


def configure(*overrides):
    return compose("infer", Infer, *overrides)


@pytest.fixture(scope="module")
def finished(tmp_path_factory, quick):
    folder = tmp_path_factory.mktemp("event")
    (folder / "<b>.prior").write_text("chirp_mass = Uniform(20, 60, name='<i>')")
    settings = configure(
        "injection=example", "injection.snr=18", "detectors=[V1,H1,L1]", f"run_dir={folder}/run"
    )
    settings = replace(settings, flex=quick, prior=str(folder / "<b>.prior"))
    return settings, folder / "run", infer(settings)


def test_the_summary_recovers_the_injection(finished):
    _, _, summary = finished
    assert summary["converged"] and summary["ess_fraction"] >= 0.5 and "reason" not in summary
    assert summary["waveform_calls"] > summary["likelihood_calls"] > 3000
    for name in "chirp_mass", "luminosity_distance", "geocent_time", "dec":
        lower, median, upper = summary["parameters"][name].values()
        assert abs(summary["injection"][name] - median) < upper - lower


def test_the_files_agree_and_bilby_opens_the_result(finished):
    _, folder, summary = finished
    samples, result = pd.read_csv(folder / "posterior.csv"), bilby.read_in_result(str(folder / "result.hdf5"))
    pd.testing.assert_frame_equal(result.posterior[samples.columns], samples)
    assert (
        result.log_bayes_factor == summary["log_bayes_factor"] and result.priors["chirp_mass"].maximum == 60
    )
    assert samples["mass_1"].median() == pytest.approx(summary["parameters"]["mass_1"]["median"])
    surrogate = Surrogate.load(folder / "surrogate.npz")
    assert np.median(surrogate(samples[surrogate.names].to_numpy())) > summary["log_bayes_factor"]
    assert len([path for path in folder.iterdir() if path.name != ".lock"]) == 6


def test_the_report_has_its_figures_and_keeps_text_as_text(finished):
    page = (finished[1] / "report.html").read_text("utf-8")
    assert page.count("data:image/png") == 4 and "Verified" in page
    assert "&lt;b&gt;.prior" in page and "<b>" not in page and "<i>" not in page


def test_a_finished_run_is_left_alone_and_other_settings_are_refused(finished):
    settings, folder, summary = finished
    before = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    assert infer(settings) == summary
    with pytest.raises(InputError, match="seed is 0 there, 1 here"):
        infer(replace(settings, seed=1))
    assert {path: path.stat().st_mtime_ns for path in folder.iterdir()} == before


def test_without_convergence_it_leaves_no_samples_and_fails(shell, tmp_path):
    hopeless = [
        "flex.training.epochs=1",
        "flex.min_ess_fraction=0.99",
        "flex.max_cycles=1",
        "flex.design.prior_calls=500",
        "flex.design.calls=600",
        "flex.check_samples=100",
    ]
    done = shell("infer", "injection=example", "detectors=[H1,L1]", "run_dir=run", *hopeless)
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert done.returncode == 1 and done.stderr.splitlines()[-1].startswith("error: no answer")
    assert (
        summary["converged"] is False
        and "ESS/N is below" in summary["reason"]
        and "parameters" not in summary
    )
    assert {path.name for path in tmp_path.glob("run/[!.]*")} == {
        "config.yaml",
        "report.html",
        "summary.json",
    }
    assert "No answer" in (tmp_path / "run" / "report.html").read_text("utf-8")


def test_touching_a_bound_is_noted_and_piling_up_is_no_answer(simulate, quick):
    event = simulate(snr=20, noise=False)
    touching = analyse(event.segment, event.priors | {"chirp_mass": Uniform(31, 60)}, settings=quick)
    (edge,) = (edge for edge in touching.runs[0].edges if edge.touched)
    assert (
        touching.reason is None
        and (edge.parameter, edge.side) == ("chirp_mass", "minimum")
        and 0.3 < edge.share_beyond < 0.8
    )
    near = analyse(
        event.segment, event.priors | {"luminosity_distance": PowerLaw(2, 10, 200)}, settings=quick
    )
    assert near.flex.converged and "piles up at the prior's maximum luminosity_distance" in near.reason


def test_piling_up_against_a_constraint_is_no_answer(simulate, rough):
    event = simulate(snr=20, noise=False)
    limit = 0.85 * event.truth["chirp_mass"] * 2**1.2  # of the least total mass with that chirp mass
    analysis = analyse(event.segment, event.priors | {"total_mass": Constraint(0, limit)}, settings=rough)
    assert "piles up at the prior's maximum total_mass" in analysis.reason


def test_files_that_contradict_the_settings_are_refused(open_data):
    files = [str(path) for path in sorted((open_data / "events/GW170729").glob("*.hdf5"))]
    curves = [str(open_data / f"psd/GW170729_{name}_asd.txt") for name in ("H1", "L1")]
    settings = Infer(strain=files, psd=curves, gps=1185389807.3)
    for changes, cause in (
        ({"detectors": ["L1", "H1"]}, "holds H1, not L1"),
        ({"psd": curves[::-1]}, "by its file names"),
        ({"duration": 4, "minimum_frequency": 15.0}, "would cut the prior's lightest binary"),
    ):
        with pytest.raises(InputError, match=cause):
            load_event(replace(settings, **changes))


def test_noise_alone_is_no_answer(quick, tmp_path):
    settings = Infer(
        gps=1e9, detectors=["H1", "L1"], injection=Injection(snr=1e-3), flex=quick, run_dir=str(tmp_path)
    )
    with pytest.raises(GravibertError, match="no answer"):
        infer(settings)


def test_the_presets():
    default, published = (
        configure("injection=example", "detectors=[H1]", f"flex={name}") for name in ("fast", "published")
    )
    assert (default.flex, default.marginalise, default.injection) == (Settings(), "all", Injection())
    assert (published.marginalise, published.flex.sampler, published.flex.training.epochs) == (
        "distance_phase",
        "eryn",
        700,
    )


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ([], "give the data"),
        (["strain=[a.hdf5]"], "gps=TIME"),
        (["strain=[a.hdf5]", "gps=1e9"], "no strain file a.hdf5"),
        (["injection=example", "detectors=[H1,L1]", "psd=[AdV]"], "psd needs one entry for each of the 2"),
        (["strain=[a]", "gps=1e9", "flex.sampler=nuts"], "importance or eryn"),
        (["strain=[a]", "gps=1e9", "marginalise=sky"], "marginalise must be all or distance_phase"),
        (["injection=example", "injection.mass_ratio=2"], "injection.mass_ratio must be at most 1"),
        (["injection=example", "injection.snr=0"], "injection.snr must be positive"),
        (["injection=example"], "needs detectors"),
        (["injection=example", "detectors=[H1,H1]"], "H1 is given twice"),
        (["injection=example", "detectors=[H1]", "approximant=IMRPhenomXPHM"], "IMRPhenomXPHM is not"),
        (["injection=example", "detectors=[H1]", "prior=none.prior"], "no prior file"),
    ],
)
def test_bad_settings_are_named_and_leave_nothing(overrides, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        infer(configure(*overrides, f"runs_dir={tmp_path}"))
    assert not list(tmp_path.iterdir())
