"""A mock, on loopback, of the part of GWOSC's API v2 that its client calls."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import h5py
import numpy as np
import pytest
from gwosc import api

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
        if words[3] not in ("GW150914", "GW170104", "GW170814", "GW170817", "GW230101"):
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
