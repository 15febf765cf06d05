"""Settings made in a notebook are those that the command line makes of the same names."""

import pytest
import torch

from gravibert.cli import CONF, compose
from gravibert.data.signals import Dataset
from gravibert.errors import InputError
from gravibert.settings import Data, Evaluate, Train

GROUPS = "detector", "approximant", "protocol", "model", "trainer", "logger"
USUAL = {"model": "compact"}
LVK = {"protocol": "lvk", "model": "lvk", "task": "posterior"}


@pytest.mark.parametrize(
    ("group", "name"), [(group, path.stem) for group in GROUPS for path in sorted(CONF.glob(f"{group}/*"))]
)
def test_every_name_in_conf_works_as_an_argument(configure, group, name):
    names = LVK if name == "lvk" else USUAL | {group: name}
    assert repr(Train(**names)) == repr(configure(*(f"{key}={value}" for key, value in names.items())))


def test_a_data_set_takes_a_detectors_short_name(dataset):
    assert torch.equal(dataset(detector="lv").whitening, dataset(detector="AdV").whitening)


def test_an_evaluation_takes_them_too():
    expected = compose("evaluate", Evaluate, "checkpoint=x", "detector=lv", "protocol=paper")
    assert Evaluate(checkpoint="x", detector="lv", protocol="paper") == expected


def test_a_name_that_cannot_serve_is_refused():
    with pytest.raises(InputError, match="no model 'tiny'; choose from compact, fast"):
        Train(model="tiny")
    with pytest.raises(InputError, match="protocol=lvk is a network of detectors"):
        Dataset(Data(protocol="lvk"))
