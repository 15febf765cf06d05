"""One value for a list-valued setting is a list of one."""

import subprocess
import sys

import pytest

from gravibert.cli import compose
from gravibert.errors import InputError
from gravibert.events.settings import Infer, Predict
from gravibert.settings import Train

PRINT_SETTINGS = """
from gravibert.cli import command
from gravibert.events.settings import Predict
command("predict", Predict, lambda settings: print(settings.strain, settings.psd))
"""


@pytest.mark.parametrize(("name", "schema"), [("infer", Infer), ("predict", Predict)])
def test_the_files_of_an_event(name, schema):
    given = "strain='my, own.gwf'", "psd=ET_D", "++detectors=H1", "channels=H1:STRAIN", "gps=1e9"
    settings = compose(name, schema, *given)
    assert (settings.strain, settings.psd) == (["my, own.gwf"], ["ET_D"])
    assert (settings.detectors, settings.channels) == (["H1"], ["H1:STRAIN"])
    assert compose(name, schema, "strain=[a]", "psd=${strain}", "gps=1e9").psd == ["a"]
    with pytest.raises(InputError, match=r"detectors=H1,L1.*list"):
        compose(name, schema, "event=GW150914", "detectors=H1,L1")


def test_nested_and_numeric_lists():
    given = "observing.ligo_curves=aLIGO_mid", "logger.tags=7"
    settings = compose("train", Train, "+experiment=posterior_lvk", *given)
    assert (settings.observing.ligo_curves, settings.logger.tags) == (["aLIGO_mid"], ["7"])
    assert compose("train", Train, "model.head_widths=32").model.head_widths == [32]


def test_a_sweep_gives_each_job_a_list(tmp_path):
    arguments = ["-m", "strain=a.h5,'b c.h5',[d.h5]", "psd=AdV", "gps=1e9"]
    done = subprocess.run(
        [sys.executable, "-c", PRINT_SETTINGS, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    printed = [line for line in done.stdout.splitlines() if line.startswith("['")]
    assert printed == [f"['{name}.h5'] ['AdV']" for name in ("a", "b c", "d")], done.stderr
