"""`event=`, against a mock of GWOSC."""

import json

import numpy as np
import pytest
from gwosc import api

from gravibert.errors import GravibertError, InputError
from gravibert.events.inputs import load_event
from gravibert.events.opendata import fetch_event
from gravibert.events.settings import Infer
from tests.gwosc_mock import GPS, file_name


@pytest.mark.parametrize("name", ["GW150914", "GW230101", "GW170817"])
def test_the_shortest_files_are_fetched_once(gwosc, tmp_path, name):
    gps, paths = fetch_event(name, tmp_path)
    assert gps == GPS and [path.name for path in paths] == [file_name("H1"), file_name("L1")]
    assert paths[1].read_bytes() == (gwosc.files / file_name("L1")).read_bytes()
    gwosc.asked.clear()
    api.v2.JSON_CACHE.clear()
    assert fetch_event(name, tmp_path, ["L1"]) == (gps, paths[1:]) and not gwosc.asked


def test_infer_takes_an_event_as_it_takes_its_files(gwosc, tmp_path):
    named = load_event(Infer(event="GW150914", cache_dir=str(tmp_path)))
    given = load_event(Infer(strain=[str(path) for path in gwosc.files.iterdir()], gps=GPS))
    assert named.gps == GPS and named.files == given.files
    np.testing.assert_array_equal(named.segment.strain, given.segment.strain)


def test_a_multirun_goes_through_a_catalogue_past_its_failures(gwosc, shell, tmp_path):
    done = shell("predict", "-m", "event=GW0,GW150914,GW230101")
    assert done.returncode == 1 and "GWOSC knows no event GW0" in done.stderr
    summaries = sorted(tmp_path.glob("runs/*/summary.json"))
    assert [path.parent.name.split("-")[1] for path in summaries] == ["GW150914", "GW230101"]
    assert all("no signal" in json.loads(path.read_bytes())["reason"] for path in summaries)


@pytest.mark.parametrize(
    ("name", "detectors", "cause"),
    [
        ("GW1", [], "knows no event GW1"),
        ("../GW150914", [], "must be a name"),
        ("GW150914", ["V1"], "not from V1"),
    ],
)
def test_what_is_not_there_is_named(gwosc, tmp_path, name, detectors, cause):
    with pytest.raises(InputError, match=cause):
        load_event(Infer(event=name, cache_dir=str(tmp_path), detectors=detectors))


@pytest.mark.parametrize(
    "fault",
    [
        {"failures": [(503, b"")] * 10},
        {"failures": [(200, b"<html>Sign in to this network</html>")]},
        {"failures": [(200, b"{}")]},
        {"spoil": lambda content: content[:1000], "promise": 1},
        {"spoil": lambda content: b"<html>Down for maintenance</html>"},
    ],
)
def test_a_failed_fetch_says_so_and_poisons_no_cache(gwosc, tmp_path, fault):
    vars(gwosc).update(fault)
    with pytest.raises(GravibertError, match="GW150914 could not be fetched"):
        fetch_event("GW150914", tmp_path)
    gwosc.spoil, gwosc.promise = bytes, 0
    api.v2.JSON_CACHE.clear()
    assert (
        fetch_event("GW150914", tmp_path)[1][0].read_bytes() == (gwosc.files / file_name("H1")).read_bytes()
    )
