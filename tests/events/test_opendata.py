"""`event=`, against a mock on loopback of the part of GWOSC's API v2 that its client calls."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import h5py
import numpy as np
import pytest
from gwosc import api

from gravibert.errors import GravibertError, InputError
from gravibert.events.inputs import load_event
from gravibert.events.opendata import fetch_event
from gravibert.events.settings import Infer

START, GPS = 1126259447, 1126259462.4


def file_name(detector, start=START, duration=32):
    return f"{detector[0]}-{detector}_GWOSC_4KHZ_R1-{start}-{duration}.hdf5"


class Gwosc(BaseHTTPRequestHandler):
    """GW150914 has files of its own; GW230101 only those of its run; and GW170817 none of Virgo's."""

    def do_GET(self):
        url = urlsplit(self.path)
        query, words = dict(parse_qsl(url.query)), url.path.strip("/").split("/")
        self.server.asked.append(url.path)
        if self.server.failures:
            return self.reply(*self.server.failures.pop(0))
        if words[0] == "files":
            content = (self.server.files / words[1]).read_bytes()
            return self.reply(200, self.server.spoil(content), len(content) * self.server.promise)
        if words[2] == "runs":
            return self.page(
                [
                    {"hdf5_url": self.link(file_name(query["detector"], start))}
                    for start in (START - 32, START)
                ]
            )
        if words[3] not in ("GW150914", "GW230101", "GW170817"):
            return self.reply(404, b'{"detail": "Not found."}')
        if len(words) == 4:
            detectors = ["L1", "H1"] + ["V1", "G1"] * (words[3] == "GW170817")
            return self.reply(200, json.dumps({"gps": GPS, "run": "O1", "detectors": detectors}).encode())
        assert (query["sample-rate"], query["file-format"]) == ("4", "hdf")
        spans = (
            [] if words[3] == "GW230101" or query["detector"] == "V1" else [(START - 2032, 4096), (START, 32)]
        )
        self.page(
            [
                {"gps_start": a, "duration": b, "download_url": self.link(file_name(query["detector"], a, b))}
                for a, b in spans
            ]
        )

    def link(self, name):
        return f"{self.server.url}/files/{name}"

    def page(self, results):
        results = [] if "detector=V1" in self.path else results
        self.reply(200, json.dumps({"num_pages": 1, "next": None, "results": results}).encode())

    def reply(self, status, content, length=0):
        self.send_response(status)
        self.send_header("Content-Length", str(length or len(content)))
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def gwosc(tmp_path_factory, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Gwosc) as server:
        server.url, server.files = f"http://127.0.0.1:{server.server_port}", tmp_path_factory.mktemp("gwosc")
        server.asked, server.failures, server.spoil, server.promise = [], [], bytes, 0
        for seed, detector in enumerate(["H1", "L1"]):
            with h5py.File(server.files / file_name(detector), "w") as file:
                file["meta/Detector"] = detector
                file["strain/Strain"] = np.random.default_rng(seed).normal(0, 1e-21, 32 * 4096)
                file["strain/Strain"].attrs.update(Xstart=START, Xspacing=1 / 4096)
        monkeypatch.setattr(api, "DEFAULT_URL", server.url)
        monkeypatch.setenv("GWOSC_SERVER_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        api.v2.JSON_CACHE.clear()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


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
