"""A mock, on loopback, of the part of GWOSC's API v2 that its client calls.

Replies have the keys of GWOSC's own, and lists come in pages. A version offers each of its files at two rates
and in three formats; only the 4096 Hz HDF5 ones can be downloaded. Which version holds what is made up.
"""

import json
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

import h5py
import numpy as np
import pytest
from gwosc import api

START, GPS = 1126259447, 1126259462.4
RATE, LONG, PAGE = 4096, 4096, 3
FORMATS = {"GWF": "gwf", "HDF": "hdf5", "TXT": "txt.gz"}


class Version(NamedTuple):
    """`files` gives each detector's durations. `gaps` gives the seconds from the event that are NaN."""

    catalog: str
    files: dict
    gaps: dict | None = None
    name: str | None = None


class Event(NamedTuple):
    """`bulk` names the detectors in the run's own files, which are cut at multiples of 4096 s."""

    gps: float
    run: str
    versions: list
    bulk: str = ""


def each(detectors, *durations):
    return dict.fromkeys(detectors.split(), durations)


FIRST = Version("O1_O2-Preliminary", each("H1 L1", 32, LONG))
GWTC_1 = Version("GWTC-1-confident", each("H1 L1", 32, LONG))
GWTC_2_1 = Version("GWTC-2.1-confident", each("H1 L1", LONG))
NO_FILES = Version("GWTC-4.0", each("H1 L1"))
EVENTS = {
    "GW150914": Event(GPS, "O1", [FIRST, FIRST, GWTC_1, GWTC_2_1], "H1 L1"),
    "GW151226": Event(1135136350.6, "O1", [FIRST, GWTC_2_1], "H1 L1"),
    "GW170104": Event(1167559936.6, "O2", [FIRST, GWTC_1], "H1 L1"),
    "GW170608": Event(1180922494.5, "O2", [FIRST, GWTC_1, GWTC_2_1._replace(files=each("L1", LONG))], "L1"),
    "GW170814": Event(1186741861.5, "O2", [FIRST, GWTC_1], "H1 L1"),
    "GW170817": Event(1187008882.4, "O2", [GWTC_1._replace(files=each("H1 L1 G1", 32) | each("V1"))]),
    "GW190101_000000": Event(  # an earlier version has a shorter name, and H1 where the latest has NaN
        1230336018.0,
        "O3a",
        [
            Version("GWTC-2", each("H1", LONG), name="GW190101"),
            Version("GWTC-2.1-confident", each("H1 L1 V1", 32), {"H1": (-1, -0.9), "V1": (-99, 99)}),
        ],
    ),
    "GW200101_000000": Event(1261872018.0, "O3b", [Version("GWTC-3", each("L1", 32), {"L1": (1, 99)})]),
    "GW200410_000000": Event(1270512018.0, "O3GK", [Version("O3GK", each("G1 K1", 32))]),
    "GW230101": Event(331250 * LONG + 900.4, "O4a", [NO_FILES], "H1 L1"),
    "GW230601_000000": Event(334000 * LONG + 0.7, "O4a", [NO_FILES], "H1 L1"),
    "GW230701_000000": Event(335000 * LONG - 5.2, "O4a", [NO_FILES._replace(gaps={"L1": (5, 999)})], "H1 L1"),
}


def file_name(detector, start=START, duration=32, release="GWOSC_4KHZ_R1", ending="hdf5"):
    return f"{detector[0]}-{detector}_{release}-{start}-{duration}.{ending}"


def versions():
    """Each version's short name, with its number, its event and itself."""
    return {
        f"{version.name or name}-v{number}": (number, event, version)
        for name, event in EVENTS.items()
        for number, version in enumerate(event.versions, 1)
    }


def write_strain(path, detector, start, duration, first, values):
    """In GWOSC's layout. What lies outside `values` reads as NaN and takes no room."""
    with h5py.File(path, "w") as file:
        file["meta/Detector"], file["meta/GPSstart"], file["meta/Duration"] = detector, start, duration
        strain = file.create_dataset(
            "strain/Strain", (duration * RATE,), float, chunks=(RATE,), fillvalue=np.nan
        )
        low, high = max(first, 0), min(first + len(values), len(strain))
        strain[low:high] = values[low - first : high - first]
        strain.attrs.update(Xstart=start, Xspacing=1 / RATE, Npoints=len(strain))


class Gwosc(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.query, words = dict(parse_qsl(url.query)), url.path.strip("/").split("/")
        self.server.asked.append(url.path)
        failures = self.server.failures or (words[0] != "api" and self.server.file_failures)
        if failures:
            return self.reply(*failures.pop(0))
        match words:
            case ["api", "v2", "event-versions"]:
                low, high = (float(self.query[f"{end}-gps-time"]) for end in ("min", "max"))
                found = [short for short, (_, event, _) in versions().items() if low <= event.gps <= high]
                return self.page([self.describe(short) | {"shortName": short} for short in found])
            case ["api", "v2", "event-versions", name] if short := self.resolve(name):
                return self.reply(200, json.dumps(self.describe(short)).encode())
            case ["api", "v2", "event-versions", name, "strain-files"] if short := self.resolve(name):
                return self.page(self.event_files(short))
            case ["api", "v2", "runs", run, "strain-files"] if run != "O3GK":
                return self.page(self.run_files(run))
            case ["eventapi", "json", _, name, number, file]:
                return self.send_strain(file, *versions()[f"{name}-{number}"][1:])
            case ["archive", "data", name, file]:
                return self.send_strain(file, EVENTS[name], EVENTS[name].versions[-1])
        self.reply(404, b'{"detail": "Not found."}')

    def resolve(self, name):
        """A bare name stands for its latest version, and `NAME@CATALOG` for that catalogue's."""
        found = [
            short
            for short, (_, _, version) in versions().items()
            if name in (short, bare := short.split("-v")[0], f"{bare}@{version.catalog}")
        ]
        return found[-1] if found else None

    def describe(self, short):
        number, event, version = versions()[short]
        name, here = short.split("-v")[0], f"{self.server.url}/api/v2/event-versions/{short}"
        return {
            "name": name,
            "gps": event.gps,
            "version": number,
            "catalog": version.catalog,
            "run": event.run,
            "aliases": [name],
            "detectors": list(version.files),
            "strain_files_url": f"{here}/strain-files?format=json",
        }

    def event_files(self, short):
        _, event, version = versions()[short]
        folder = f"{self.server.url}/eventapi/json/{version.catalog}/{short.replace('-v', '/v')}"
        files = []
        for detector, durations in version.files.items():
            for duration, kilohertz, kind in product(durations, (16, 4), FORMATS):
                start = int(event.gps) + 1 - duration // 2
                release = f"LOSC_C00_{kilohertz}_V1" if version is FIRST else f"GWOSC_{kilohertz}KHZ_R1"
                name = file_name(detector, start, duration, release, FORMATS[kind])
                asked = {"detector": detector, "sample-rate": kilohertz, "file-format": kind.lower()}
                if all(self.query.get(key, str(value)) == str(value) for key, value in asked.items()):
                    place = {"gps_start": start, "detector": detector, "sample_rate_kHz": kilohertz}
                    link = {"file_format": kind, "download_url": f"{folder}/{name}"}
                    files.append(place | {"duration": duration} | link)
        return files

    def run_files(self, run):
        detector, low, high = self.query["detector"], int(self.query["start"]), int(self.query["stop"])
        release = f"GWOSC_{run}_{self.query['sample-rate']}KHZ_R1"
        return [
            {"hdf5_url": f"{self.server.url}/archive/data/{name}/{file_name(detector, start, LONG, release)}"}
            for name, event in EVENTS.items()
            if event.run == run and detector in event.bulk.split() and low <= event.gps + 1 <= high + 2
            for start in range(low // LONG * LONG, high + 1, LONG)
        ]

    def page(self, results):
        number, pages = int(self.query.get("page", 1)), max(1, -(-len(results) // PAGE))
        following = f"{self.server.url}{urlsplit(self.path).path}?"
        following += urlencode(self.query | {"page": number + 1})
        content = {"num_pages": pages, "next": following if number < pages else None}
        self.reply(200, json.dumps(content | {"results": results[(number - 1) * PAGE :][:PAGE]}).encode())

    def send_strain(self, name, event, version):
        if not re.search(r"_4(KHZ)?_.*\.hdf5$", name):
            return self.reply(404, b"")
        if not (path := self.server.files / name).exists():
            self.make_strain(path, event, version)
        content, asked = self.server.spoil(path.read_bytes()), self.headers.get("Range")
        self.server.ranges.append(asked)
        first = int(re.fullmatch(r"bytes=(\d+)-", asked)[1]) if asked and self.server.resumes else 0
        if first >= len(content):
            return self.reply(416, b"", {"Content-Range": f"bytes */{len(content)}"})
        headers = {"Content-Length": len(content) - first}
        if first:
            headers["Content-Range"] = f"bytes {first}-{len(content) - 1}/{len(content)}"
        sent = self.server.breaks.pop(0) if self.server.breaks else None
        self.reply(206 if first else 200, content[first:][:sent], headers)

    def make_strain(self, path, event, version):
        """140 s of white noise around the event, with GW150914's 32 s in its middle."""
        detector, (start, duration) = path.name[2:4], map(int, path.stem.split("-")[2:])
        values = np.random.default_rng(zlib.crc32(detector.encode())).normal(0, 1e-21, 140 * RATE)
        if (model := self.server.files / file_name(detector)).exists():
            with h5py.File(model) as file:
                values[round((70 + START - GPS) * RATE) :][: 32 * RATE] = file["strain/Strain"]
        low, high = (version.gaps or {}).get(detector, (0, 0))
        values[max(round((70 + low) * RATE), 0) : round((70 + high) * RATE)] = np.nan
        write_strain(path, detector, start, duration, round((event.gps - 70 - start) * RATE), values)

    def reply(self, status, content=b"", headers=None):
        """A `status` of None hangs up without a word."""
        if status is None:
            return
        self.send_response(status)
        usual = {"Content-Length": len(content)} | ({"Retry-After": 0} if headers is None else {})
        for key, value in (usual | (headers or {})).items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def gwosc(tmp_path_factory, monkeypatch):
    """The server. It records the paths that were `asked` for, and each download's header in `ranges`.

    `failures` are replies that come first, and `file_failures` the same for downloads alone. Downloads end
    after the numbers of bytes in `breaks`, pass through `spoil`, and heed `Range` if the server `resumes`.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Gwosc) as server:
        server.url, server.files = f"http://127.0.0.1:{server.server_port}", tmp_path_factory.mktemp("gwosc")
        server.asked, server.ranges, server.failures, server.file_failures = [], [], [], []
        server.breaks, server.spoil, server.resumes = [], bytes, True
        for seed, detector in enumerate(["H1", "L1"]):
            noise = np.random.default_rng(seed).normal(0, 1e-21, 32 * RATE)
            write_strain(server.files / file_name(detector), detector, START, 32, 0, noise)
        monkeypatch.setattr(api, "DEFAULT_URL", server.url)
        monkeypatch.setenv("GWOSC_SERVER_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        api.v2.JSON_CACHE.clear()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
