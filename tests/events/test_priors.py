import numpy as np
import pytest

from gravibert.errors import InputError
from gravibert.events.model import ExtrinsicModel, build_model
from gravibert.events.priors import event_priors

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
        ("chirp_mass = Uniform('a', 'b')", "line 1|must"),
        ("chirp_mass = 20\nchirp_mass = 30", "line 2: chirp_mass is given twice"),
        ("chirp_mass = Normal(30, 5)", "chirp_mass must stay within"),
        ("chirpmass = 30", "did you mean chirp_mass"),
        ("a_1 = Uniform(0, 1)", "not a parameter of an aligned-spin"),
        ("mass_1 = Uniform(10, 80)", "only be a Constraint"),
        ("mass_ratio = Constraint(0.1, 1)", "needs a prior"),
        ("phase = 0", "phase is marginalised"),
        ("geocent_time = Uniform(-0.1, 0.1)", "within 0.5 s of gps"),
        ("# nothing", "no priors"),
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
    problem = build_model(
        simulate().segment, read(FILE), "IMRPhenomD", "all", np.random.default_rng(0)
    ).problem
    assert problem.names == ["chirp_mass", "mass_ratio", "chi_1"]
    assert problem.permits(np.array([[30, 1, 0], [55, 1, 0]])).tolist() == [True, False]


def test_angles_that_are_not_isotropic_are_sampled(read, simulate):
    model = build_model(
        simulate().segment,
        read("ra = 1.95\ndec = -1.27\ntheta_jn = Uniform(2, 3)"),
        "IMRPhenomD",
        "all",
        np.random.default_rng(0),
    )
    assert isinstance(model, ExtrinsicModel)
    assert model.problem.names[4:] == ["theta_jn", "psi", "arrival"]
