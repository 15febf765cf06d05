"""`event=`, against a mock of GWOSC."""

import json
import logging
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from gwosc import api

from gravibert.console import transfer
from gravibert.errors import GravibertError, InputError
from gravibert.events.gwosc.opendata import fetch_event
from gravibert.events.inputs import load_event
from gravibert.events.settings import Infer
from tests.gwosc_mock import EVENTS, GPS, file_name

PIECE = 2**17


@pytest.fixture
def fetch(gwosc, tmp_path, monkeypatch):
    """`fetch_event` as a new process would call it. Its waits are not made, but kept in `gwosc.waits`."""
    gwosc.waits = []
    monkeypatch.setattr(time, "sleep", gwosc.waits.append)

    def fetch(name="GW150914", *detectors, **options):
        api.v2.JSON_CACHE.clear()
        return fetch_event(name, tmp_path, detectors, **options)

    return fetch


def kinds(event):
    """Each file's detector and duration, and a star for the preliminary calibration."""
    return " ".join(
        f"{path.name[2:4]}:{path.stem.split('-')[-1]}{'*' * ('C00' in path.name)}" for path in event.paths
    )


def arrived_whole(gwosc, event):
    return all(path.read_bytes() == (gwosc.files / path.name).read_bytes() for path in event.paths)


@pytest.mark.parametrize(
    ("name", "files", "notes"),
    [
        ("GW150914", "H1:32 L1:32", []),
        ("GW150914-v4", "H1:4096 L1:4096", []),
        ("GW150914@O1_O2-Preliminary", "H1:32* L1:32*", []),
        ("GW151226", "H1:4096 L1:4096", []),
        ("GW170608", "H1:32 L1:32", ["H1 comes from GW170608-v2, in place of GW170608-v3"]),
        ("GW170817", "G1:32 H1:32 L1:32", ["V1 is left out: GWOSC lists it, but has no"]),
        ("GW190101_000000", "H1:4096 L1:32", ["H1 comes from GW190101-v1", "V1 is left out: its data are"]),
        ("GW200410_000000", "G1:32 K1:32", []),
        ("GW230101", "H1:4096 L1:4096", ["H1 comes from the run O4a", "L1 comes from the run O4a"]),
    ],
)
def test_every_detector_of_any_version_is_fetched_once(gwosc, fetch, name, files, notes):
    event = fetch(name)
    assert kinds(event) == files and arrived_whole(gwosc, event)
    assert event.gps == EVENTS[name.split("-v")[0].split("@")[0]].gps
    assert all(note.startswith(words) for note, words in zip(event.notes, notes, strict=True))
    gwosc.asked.clear()
    assert fetch(name) == event and not gwosc.asked


def test_only_the_detectors_asked_for_are_downloaded_in_their_order(gwosc, fetch):
    assert kinds(fetch("GW170817", "L1", "G1")) == "L1:32 G1:32" and len(gwosc.ranges) == 2
    assert kinds(fetch("GW170817")) == "G1:32 H1:32 L1:32" and len(gwosc.ranges) == 3


def test_a_longer_segment_gets_the_long_files(fetch):
    assert kinds(fetch(duration=8)) == "H1:4096 L1:4096"


def test_an_event_at_a_files_edge_gets_the_neighbour_unless_that_is_empty(fetch):
    event = fetch("GW230601_000000", "L1", "H1")
    edge = int(event.gps)
    assert [(path.name[2:4], int(path.name.split("-")[2])) for path in event.paths] == [
        (detector, start) for detector in ("L1", "H1") for start in (edge - 4096, edge)
    ]
    event = fetch("GW230701_000000")
    assert kinds(event) == "H1:4096 H1:4096 L1:4096" and "GWOSC has L1 only from" in event.notes[-1]


def test_infer_takes_an_event_as_it_takes_its_files(gwosc, tmp_path):
    named = load_event(Infer(event="GW150914", cache_dir=str(tmp_path)))
    given = load_event(Infer(strain=[str(path) for path in gwosc.files.iterdir()], gps=GPS))
    assert named.gps == GPS and named.origin == given.origin
    np.testing.assert_array_equal(named.segment.strain, given.segment.strain)


@pytest.mark.parametrize("name", ["GW170608", "GW190101_000000"])
def test_infer_has_both_ligo_detectors_where_the_latest_version_fails(gwosc, tmp_path, name):
    assert sorted(load_event(Infer(event=name, cache_dir=str(tmp_path))).segment.detectors) == ["H1", "L1"]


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
        ("GW170817", ["H1", "V1"], "V1 cannot be used .* no 4096 Hz file"),
        ("GW190101_000000", ["L1", "V1"], "V1 cannot be used .*NaN"),
        ("GW200101_000000", [], "no strain for .*L1 is left out.*NaN"),
    ],
)
def test_what_is_not_there_is_named(gwosc, tmp_path, name, detectors, cause):
    with pytest.raises(InputError, match=cause):
        load_event(Infer(event=name, cache_dir=str(tmp_path), detectors=detectors))


def test_a_busy_server_is_waited_for_as_long_as_it_asks(gwosc, fetch):
    gwosc.failures = [(429, b"", {"Retry-After": 3}), (None,)]
    gwosc.file_failures = [(429, b"", {"Retry-After": 17}), (502, b"", {}), (None,)]
    assert arrived_whole(gwosc, fetch()) and gwosc.waits == [3, 0.5, 17, 2, 4]


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_download_goes_on(gwosc, fetch, resumes):
    gwosc.breaks, gwosc.resumes = [PIECE] * 7, resumes
    assert arrived_whole(gwosc, fetch("GW150914", "H1"))
    assert gwosc.ranges == [None, *(f"bytes={PIECE * (n if resumes else 1)}-" for n in range(1, 8))]


def test_the_next_run_resumes_a_download_that_was_given_up(gwosc, fetch, tmp_path):
    gwosc.breaks = [PIECE] + [0] * 7
    with pytest.raises(GravibertError, match="goes on where it stopped"):
        fetch("GW150914", "H1")
    assert not list(tmp_path.rglob("*.hdf5"))
    gwosc.ranges.clear()
    event = fetch("GW150914", "H1")
    assert arrived_whole(gwosc, event) and gwosc.ranges == [f"bytes={PIECE}-"]
    event.paths[0].rename(f"{event.paths[0]}.part")  # as if killed after the last byte
    assert arrived_whole(gwosc, fetch("GW150914", "H1")) and not list(tmp_path.rglob("*.part"))


def test_a_damaged_file_in_the_cache_is_fetched_again(gwosc, fetch):
    path = fetch().paths[0]
    path.write_bytes(path.read_bytes()[:PIECE])
    assert arrived_whole(gwosc, fetch())


@pytest.mark.parametrize(
    "fault",
    [
        {"failures": [(503, b"")] * 10},
        {"failures": [(None,)] * 3},
        {"failures": [(200, b"<html>Sign in to this network</html>")]},
        {"failures": [(200, b"{}")]},
        {"file_failures": [(429, b"")] * 7},
        {"file_failures": [(403, b"")]},
        {"spoil": lambda content: content[:PIECE]},
        {"spoil": lambda content: b"<html>Down for maintenance</html>"},
    ],
)
def test_a_failed_fetch_says_so_and_poisons_no_cache(gwosc, fetch, fault):
    vars(gwosc).update(fault)
    with pytest.raises(GravibertError, match="GW150914 could not be fetched"):
        fetch()
    gwosc.spoil = bytes
    assert arrived_whole(gwosc, fetch())


def test_an_index_of_the_first_release_serves_only_while_the_server_is_away(gwosc, fetch, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "formats/v1/cache/gwosc", tmp_path / "gwosc")
    shutil.copy(gwosc.files / file_name("H1"), folder / "GW150914")
    gwosc.failures = [(None,)] * 3
    event = fetch()
    assert (event.gps, kinds(event)) == (GPS, "H1:32") and "may lack a detector" in event.notes[0]
    event = fetch()
    assert (kinds(event), event.notes, len(gwosc.ranges)) == ("H1:32 L1:32", [], 1)


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(monkeypatch, capsys, caplog):
    chunks = [bytes(10**7)] * 4
    with caplog.at_level(logging.INFO):
        assert list(transfer(chunks, "a.hdf5", 10**7, 5 * 10**7)) == chunks
    assert caplog.messages == [f"a.hdf5: {done}.0 of 50.0 MB" for done in (20, 40, 50)]
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    list(transfer(chunks, "a.hdf5", 10**7, 5 * 10**7))
    assert "50.0/50.0 MB" in capsys.readouterr().err
