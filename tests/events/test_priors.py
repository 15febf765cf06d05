import json
from pathlib import Path

import bilby
import numpy as np
import pandas as pd
import pytest
from astropy.cosmology import FlatLambdaCDM
from bilby.core.prior import Constraint, Interped, PriorDict, Uniform
from bilby.gw import conversion
from bilby.gw.prior import BBHPriorDict, UniformComovingVolume
from scipy.stats import ks_2samp

from gravibert.errors import InputError
from gravibert.events.parametrisation import ExtrinsicParametrisation, parametrise
from gravibert.events.priors.defaults import (
    constraints,
    default_priors,
    event_priors,
    is_default,
    is_isotropic,
)
from gravibert.physics.templates import derived

SHIPPED = Path(bilby.gw.prior.DEFAULT_PRIOR_DIR)
FILE = r"""# bilby's own style
chirp_mass = bilby.gw.prior.UniformInComponentsChirpMass(minimum=25, maximum=1e2, latex_label='$\xi$')
mass_1 = Constraint(name='mass_1', minimum=5, maximum=60)
chi_1 = bilby.gw.prior.AlignedSpin(name='chi_1', a_prior=Uniform(minimum=0, maximum=0.8))
chi_2 = 0.
ra = Uniform(name='ra', minimum=0, maximum=2 * np.pi, boundary='periodic')
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "my.prior").write_bytes(text.encode(encoding))
        return event_priors(1e9, tmp_path / "my.prior")

    return read


@pytest.mark.parametrize(
    "text",
    [
        FILE,
        FILE.replace("\n", "\r\n"),
        "\ufeff" + FILE.replace("\n", "  \n\n  "),
        FILE.replace(", ", ",\n  "),
    ],
)
def test_a_file_changes_what_it_names_however_it_is_saved(read, text):
    priors = read(text)
    assert (priors["chirp_mass"].minimum, priors["chirp_mass"].maximum, priors["chi_1"].maximum) == (
        25,
        100,
        0.8,
    )
    assert (priors["chi_2"].peak, priors["ra"].maximum) == (0, 2 * np.pi)
    assert priors["luminosity_distance"].maximum == 10_000
    assert priors["geocent_time"].minimum == 1e9 - 0.1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("chirp_mass = Unifrom(20, 30)", "line 1: Unifrom .* did you mean Uniform"),
        ("chirp_mass = Uniform(30, 20)", "line 1: maximum"),
        ("chirp_mass = Uniform(low=30)", "line 1: .*low"),
        ("\nchirp_mass Uniform(20, 30)", "line 2: expected"),
        ("chirp_mass = Uniform(1, 9 ** 9 ** 9)", "line 1"),
        ("chirp_mass = Uniform('a', 'b')", "line 1: minimum must be a number"),
        ("chirp_mass = 20\nchirp_mass = 30", "line 2: chirp_mass is given twice"),
        ("chirp_mass = Normal(30, 5)", "chirp_mass must stay within"),
        ("chirpmass = 30", "did you mean chirp_mass"),
        ("colour = Uniform(0, 1)", "not a parameter of an aligned-spin"),
        ("cos_thetajn = 1", "did you mean cos_theta_jn"),
        ("mass_1 = Uniform(10, 80)", "only be a Constraint"),
        ("mass_ratio = Constraint(0.1, 1)", "needs a prior"),
        ("phase = 0", "phase is marginalised"),
        ("geocent_time = Uniform(-0.1, 0.1)", "within 0.5 s of gps"),
        ("# nothing", "no priors"),
        ("ra = 201.4\ndec = -0.75", "ra reaches 201.4, but angles are in radians"),
        ("ra = 3.5\ndec = -43", "dec reaches -43, .* radians"),
        ("dec = Cosine(minimum=-90, maximum=90)", "radians"),
        ("dec = Uniform(1, 2)", "radians"),
        ("theta_jn = 30", "radians"),
        ("iota = Normal(20, 5)", "radians"),
        ("psi = Uniform(0, 180)", "radians"),
        ("phase = Uniform(0, 360)", "radians"),
        ("a_1 = 0.5\ntilt_1 = 180", "radians"),
        ("theta_jn = Uniform(0, 3, unit='deg')", "given in deg"),
        ("luminosity_distance = Uniform(1, 5, unit='Gpc')", "distances in Mpc"),
        ("cos_theta_jn = Uniform(0, 3)", "cos_theta_jn must stay within -1 to 1"),
        ("cos_theta_jn = Uniform(-1, 1)\ntheta_jn = 1", "both set theta_jn"),
        ("redshift = 0.1\nluminosity_distance = 400", "both set luminosity_distance"),
        ("redshift = Constraint(0, 1)", "needs a prior"),
        ("redshift = UniformSourceFrame(10, 40, name='luminosity_distance')", "by its name="),
        ("redshift = UniformSourceFrame(0, 1, 'units', 'redshift')", "not a known cosmology"),
        ("a_1 = Uniform(0, 1)", "which way the spin points"),
        ("a_1 = Uniform(0, 1)\ncos_tilt_1 = Uniform(-1, 1)", "precessing"),
        ("a_2 = 0.5\ntilt_2 = 1", "precessing"),
        ("a_2 = 0.5\nchi_2 = 0.1", "precessing"),
        ("tilt_1 = 0", "needs a_1"),
        ("spin_1x = 0.3", "precessing"),
        ("chi_eff = Uniform(-1, 1)", "only be a Constraint"),
        ("chirp_mass_source = Uniform(20, 30)", "ties the masses to the distance"),
        ("L1_time = Uniform(1e9 - 0.1, 1e9 + 0.1)", "ties the time to the sky"),
        ("zenith = Uniform(0, 1)", "only if it is isotropic"),
        ("recalib_H1_phase_0 = Normal(0, 0.1)", "calibration"),
        ("mass_1 = TruncatedNormal(40, 5, 20, 60)\nmass_2 = Uniform(10, 20)", "convert exactly"),
        ("mass_1 = 40\nmass_2 = Uniform(10, 20)", "a fixed mass_1"),
        ("mass_1 = Uniform(10, 20)\nmass_2 = Uniform(30, 40)", "mass_1 is the heavier"),
        ("mass_1 = 10\nmass_2 = 20", "mass_ratio must stay within"),
        ("mass_1 = 40\nmass_2 = 30\nchirp_mass = 30", "cannot all have a prior"),
        ('{"chi_1": 0, "chi_1": 0.5}', "chi_1 is given twice"),
        ('{"chi_1": 0,', "cannot be read as JSON"),
        ('{"chi_1": [0, 1]}', "chi_1: expected a prior"),
        ('{"chi_1": NaN}', "chi_1: its values must be numbers"),
        ('{"ra": 201.4}', "radians"),
    ],
)
def test_a_bad_file_is_refused_by_cause(read, line, cause):
    with pytest.raises(InputError, match=f"my.prior.*({cause})"):
        read(line)


@pytest.mark.parametrize(
    "line", ["ra = pathlib.Path.touch({!r})", "ra = Uniform(0, open({!r}, 'w'))", "open({!r}, 'w')"]
)
def test_nothing_in_a_file_is_run(read, tmp_path, line):
    with pytest.raises(InputError, match="line 1"):
        read(line.format(str(tmp_path / "made")))
    assert not (tmp_path / "made").exists()


def test_fixed_parameters_and_constraints_reach_the_sampler(read, simulate):
    problem = parametrise(
        simulate().segment, read(FILE), "IMRPhenomD", "all", np.random.default_rng(0)
    ).problem
    assert problem.names == ["chirp_mass", "mass_ratio", "chi_1"]
    assert problem.permits(np.array([[30, 1, 0], [55, 1, 0]])).tolist() == [True, False]


def test_angles_that_are_not_isotropic_are_sampled(read, simulate):
    model = parametrise(
        simulate().segment,
        read("ra = 1.95\ndec = -1.27\ntheta_jn = Uniform(2, 3)"),
        "IMRPhenomD",
        "all",
        np.random.default_rng(0),
    )
    assert isinstance(model, ExtrinsicParametrisation)
    assert model.problem.names[4:] == ["theta_jn", "psi", "arrival"]


@pytest.mark.parametrize(
    ("line", "median"),
    [
        ("ra = Uniform(-np.pi, np.pi)", 0),
        ("psi = Uniform(0, 6.29)", 3.145),
        ("dec = np.radians(-45)", -np.pi / 4),
        ("theta_jn = Normal(2.6, 0.1)", 2.6),
    ],
)
def test_angles_in_radians_pass_however_they_are_counted(read, line, median):
    assert read(line)[line.split()[0]].rescale(0.5) == pytest.approx(median)


def same_distribution(ours, theirs):
    if isinstance(theirs, Constraint):
        return (ours.minimum, ours.maximum) == (theirs.minimum, theirs.maximum)
    unit = np.linspace(0.01, 0.99, 9)
    return type(ours) is type(theirs) and np.allclose(ours.rescale(unit), theirs.rescale(unit), atol=1e-6)


@pytest.mark.parametrize("writer", ["to_json", "to_file", None])
def test_bilbys_aligned_prior_is_read_as_shipped_and_as_bilby_writes_it(tmp_path, writer):
    theirs, path = BBHPriorDict(aligned_spin=True), SHIPPED / "aligned_spins_bbh.prior"
    if writer:
        theirs["chirp_mass"] = Interped(np.array([20.0, 30, 50]), np.array([1.0, 3, 1]), name="chirp_mass")
        theirs["geocent_time"] = Uniform(np.float64(1e9) - 0.2, np.float64(1e9) + 0.2)
        theirs["chi_2"] = 0.25
        getattr(theirs, writer)(str(tmp_path), "mine")
        (path,) = tmp_path.iterdir()
    ours, theirs = event_priors(1e9, path), PriorDict(dict(theirs))
    assert all(same_distribution(ours[name], theirs[name]) for name in theirs)


def test_json_may_hold_a_cosmology_of_its_own(tmp_path):
    theirs = UniformComovingVolume(100, 9000, FlatLambdaCDM(H0=50, Om0=0.6), "luminosity_distance")
    PriorDict({"luminosity_distance": theirs}).to_json(str(tmp_path), "mine")
    assert same_distribution(event_priors(1e9, tmp_path / "mine_prior.json")["luminosity_distance"], theirs)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("precessing_spins_bbh", "tilt_1 needs a precessing waveform"),
        ("aligned_spins_bbh_tides_on", "lambda_1 needs tides"),
        ("aligned_spins_bns", "chirp_mass must stay within 4"),
    ],
)
def test_bilbys_other_files_are_refused_by_what_they_need(name, cause):
    with pytest.raises(InputError, match=cause):
        event_priors(1e9, SHIPPED / f"{name}.prior")


def test_nothing_that_json_names_is_imported(read, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'made')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    entry = {"__prior__": True, "__module__": "mine", "kwargs": {"minimum": 0, "maximum": 0.5}}
    whole = {"__prior_dict__": True, "__module__": "mine", "__name__": "Priors"}
    assert read(json.dumps(whole | {"chi_1": entry | {"__name__": "Uniform"}}))["chi_1"].maximum == 0.5
    with pytest.raises(InputError, match="chi_1: Mine is not a supported prior"):
        read(json.dumps(whole | {"chi_1": entry | {"__name__": "Mine"}}))
    assert not (tmp_path / "made").exists()


def drawn_by_bilby(path, size):
    """bilby's samples from the file, through its own conversions, under our names."""
    bilby.core.utils.random.seed(0)
    samples = BBHPriorDict(filename=str(path), conversion_function=converted_by_bilby).sample(size)
    samples = pd.DataFrame(converted_by_bilby(samples))
    for body in "12":
        if f"a_{body}" in samples:
            samples[f"chi_{body}"] = samples[f"a_{body}"] * np.cos(samples[f"tilt_{body}"])
    return samples[samples["mass_ratio"] <= 1] if "mass_ratio" in samples else samples


def converted_by_bilby(samples):
    samples, _ = conversion.convert_to_lal_binary_black_hole_parameters(samples)
    return conversion.generate_mass_parameters(samples) if "mass_1" in samples else samples


def drawn_by_us(priors, size):
    rng = np.random.default_rng(1)
    sampled = [name for name in priors if name not in constraints(priors)]
    samples = pd.DataFrame({name: priors[name].rescale(rng.random(size)) for name in sampled})
    samples = samples.assign(**derived(samples))
    for name, cut in constraints(priors).items():
        samples = samples[cut.prob(samples[name])]
    return samples


OTHER_NAMES = [
    "cos_theta_jn = Uniform(minimum=-0.9, maximum=0.2)",
    "cos_theta_jn = TruncatedNormal(mu=0.8, sigma=0.3, minimum=-1, maximum=1)",
    "redshift = LogUniform(minimum=0.002, maximum=1.5)",
    "redshift = bilby.gw.prior.UniformSourceFrame(name='redshift', minimum=0, maximum=1)",
    "comoving_distance = PowerLaw(alpha=2, minimum=0, maximum=3000)",
    "a_1 = Uniform(minimum=0.1, maximum=0.8); tilt_1 = 0; a_2 = 0.; tilt_2 = Sine(name='tilt_2')",
    "a_2 = PowerLaw(alpha=2, minimum=0, maximum=0.9); cos_tilt_2 = -1; phi_jl = Uniform(0, 6)",
    "mass_1 = Uniform(minimum=10, maximum=80); mass_2 = Uniform(minimum=10, maximum=80)",
    "mass_1 = Uniform(30, 50); mass_2 = Uniform(5, 40); mass_ratio = Constraint(0.3, 0.9)",
    "mass_1 = PowerLaw(-2.3, 20, 90); mass_2 = LogUniform(10, 30); chirp_mass = Constraint(15, 30)",
    "mass_1 = Uniform(30, 60); mass_ratio = TruncatedNormal(0.6, 0.2, 0.1, 1)",
    "total_mass = Uniform(40, 120); mass_ratio = Uniform(0.1, 1); mass_2 = Constraint(10, 50)",
    "total_mass = Uniform(40, 120); symmetric_mass_ratio = Uniform(0.1, 0.25)",
    "total_mass = Uniform(70, 90); chirp_mass = Uniform(20, 30)",
    "total_mass = Uniform(60, 90); mass_2 = Uniform(10, 30); symmetric_mass_ratio = Constraint(0.15, 0.25)",
    "chirp_mass = Uniform(20, 40); symmetric_mass_ratio = Uniform(0.15, 0.25)",
    "total_mass = TruncatedNormal(70, 10, 50, 100); mass_ratio = 0.5",
    "mass_1 = 36; mass_2 = 29",
]


@pytest.mark.parametrize("lines", OTHER_NAMES)
def test_a_prior_under_other_names_gives_bilbys_own_samples(read, tmp_path, lines):
    priors, default = read(lines.replace("; ", "\n")), default_priors(1e9)
    theirs = drawn_by_bilby(tmp_path / "my.prior", 400 if "comoving" in lines else 10_000)
    ours = drawn_by_us(priors, 50_000)
    compared = set(theirs).intersection(ours)
    assert compared
    for name in compared:
        if np.ptp(theirs[name]) < 1e-9:
            np.testing.assert_allclose(ours[name], theirs[name].iloc[0], atol=1e-9)
        else:
            assert ks_2samp(ours[name], theirs[name], method="asymp").pvalue > 1e-3, name
    assert all(priors[name] == default[name] for name in set(default) - compared)


def test_a_converted_distance_has_bilbys_quantiles(read):
    unit = np.array([0.001, 0.1, 0.5, 0.999])
    redshifts = bilby.core.prior.LogUniform(0.002, 1.5).rescale(unit)
    ours = read("redshift = LogUniform(0.002, 1.5)")["luminosity_distance"]
    np.testing.assert_allclose(
        ours.cdf(conversion.redshift_to_luminosity_distance(redshifts)), unit, atol=1e-4
    )
    fixed = read("comoving_distance = 40")["luminosity_distance"].peak
    assert fixed == pytest.approx(conversion.comoving_distance_to_luminosity_distance(40), rel=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "cos_theta_jn = Uniform(-1, 1)\nsin_dec = Uniform(-1, 1)",
        "iota = Sine()\nzenith = Sine()\nazimuth = Uniform(0, 2 * np.pi)\ndelta_phase = Uniform(0, 2 * pi)",
        "lambda_1 = 0\nspin_1x = 0\nphi_12 = Uniform(0, 6)\ntime_jitter = Uniform(-1e-3, 1e-3)",
    ],
)
def test_the_default_prior_is_recognised_under_other_names(read, text):
    priors = read(text)
    assert is_isotropic(priors, "ra", "dec", "theta_jn") and is_default(priors, 1e9)


def test_a_converted_prior_reaches_the_sampler_and_bilbys_result(read, simulate, tmp_path):
    priors = read(f"{OTHER_NAMES[11]}; {OTHER_NAMES[3]}; spin_1z = Uniform(0, 0.5); sin_dec = 0.5; ra = 1")
    assert (priors["chi_1"].maximum, priors["dec"].peak) == (0.5, pytest.approx(np.pi / 6))
    problem = parametrise(simulate().segment, priors, "IMRPhenomD", "all", np.random.default_rng(0)).problem
    assert problem.permits(np.array([[30, 1, 0, 0], [50, 0.3, 0, 0]])).tolist() == [True, False]
    result = bilby.result.Result(
        priors=PriorDict(dict(priors)), search_parameter_keys=["chi_1"], posterior=drawn_by_us(priors, 10)
    )
    result.save_to_file("result.hdf5", outdir=str(tmp_path), extension="hdf5")
    stored = bilby.read_in_result(tmp_path / "result.hdf5").priors
    assert all(same_distribution(stored[name], priors[name]) for name in priors)
