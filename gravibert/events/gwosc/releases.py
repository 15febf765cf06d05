"""What GWOSC has released of an event, in all its versions, and which of those files to prefer."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus
from itertools import chain
from typing import Any

import requests
from gwosc import api
from gwosc.api import v2
from gwosc.utils import full_coverage, url_overlaps_segment, url_segment, urllist_extent
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_fixed

from gravibert.data.strain.series import REACH
from gravibert.errors import InputError
from gravibert.events.gwosc.download import BROKEN

Span = tuple[float, float]
"""A first and a last GPS time."""

_RATE = 4096
_SAME_EVENT = 1.0
"""Versions within this many seconds are of one event. Its name may differ between catalogues."""
_PRELIMINARY = "O1_O2-Preliminary"
"""The catalogue of the first releases, which came before the final calibration."""
# The ranks of a release.
_ASKED_FOR = 0
_ORDINARY = 1
_LAST_RESORT = 2


@dataclass(frozen=True)
class Release:
    """One detector's files in one version of an event, or in its observing run.

    Attributes:
        source: The name of that version or run.
        urls: The files.
        rank: Lower is better. A version that was asked for by name is first, and a preliminary one last.
    """

    source: str
    urls: list[str]
    rank: int = _ORDINARY


@dataclass(frozen=True)
class Listing:
    """Everything that GWOSC offers of one event.

    Attributes:
        gps: The event's time.
        version: The version that the event's name stands for.
        releases: Each detector's releases, newest first.
    """

    gps: float
    version: str
    releases: dict[str, list[Release]]

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Listing":
        """The listing that a `releases.json` holds."""
        releases = {name: [Release(**each) for each in some] for name, some in content["releases"].items()}
        return cls(content["gps"], content["version"], releases)

    def choices(self, detector: str, wanted: Span) -> list[Release]:
        """From each release, the consecutive files that best hold `wanted`; the best release first."""
        found = [
            Release(release.source, min(runs, key=lambda urls: _cost(urls, 0, wanted)), release.rank)
            for release in self.releases[detector]
            if (runs := _consecutive(release.urls, self.gps, wanted))
        ]
        return sorted(found, key=lambda choice: _cost(choice.urls, choice.rank, wanted))


@retry(retry=retry_if_exception_type(BROKEN), stop=stop_after_attempt(3), wait=wait_fixed(0.5), reraise=True)
def look_up(name: str) -> Listing:
    """Ask the server for every release of the event with this name.

    GWOSC's client waits for a busy server by itself, but gives up at a broken connection, so that is retried.
    """
    try:
        event = v2.fetch_event_version(name, host=api.DEFAULT_URL)
    except requests.HTTPError as error:
        _raise_unless_missing(error)
        raise InputError(f"GWOSC knows no event {name}; from O3 on, names go as GW190521_074359") from None
    gps, named = float(event["gps"]), f"{event['name']}-v{event['version']}"
    ranks = {named: _ASKED_FOR} if re.search(r"-v\d+$|@", name) else {}
    releases: dict[str, list[Release]] = {}
    for source, version in ({named: event} | _versions_at(gps)).items():
        files = list(v2.fetch_event_strain_data(source, sample_rate=_RATE, host=api.DEFAULT_URL))
        rank = ranks.get(source, _LAST_RESORT if version["catalog"] == _PRELIMINARY else _ORDINARY)
        for detector in {*version["detectors"], *(file["detector"] for file in files)}:
            urls = [file["download_url"] for file in files if file["detector"] == detector]
            releases.setdefault(detector, []).append(Release(source, urls, rank))
    around = gps - REACH, gps + REACH
    for detector, some in releases.items():
        final = chain.from_iterable(release.urls for release in some if release.rank != _LAST_RESORT)
        if not any(full_coverage([url], around) for url in final):
            some.append(Release(f"the run {event['run']}", _run_files(event["run"], detector, around)))
    return Listing(gps, named, dict(sorted(releases.items())))


def _versions_at(gps: float) -> dict[str, dict[str, Any]]:
    versions = v2.fetch_event_versions(segment=(gps - _SAME_EVENT, gps + _SAME_EVENT), host=api.DEFAULT_URL)
    return {
        version["shortName"]: version
        for version in sorted(versions, key=lambda version: -version["version"])
        if abs(version["gps"] - gps) <= _SAME_EVENT
    }


def _run_files(run: str, detector: str, span: Span) -> list[str]:
    """There are none if the event was published ahead of its run's data."""
    try:
        files = v2.fetch_run_strain_files(run, detector, *span, sample_rate=_RATE, host=api.DEFAULT_URL)
        return [file["hdf5_url"] for file in files]
    except requests.HTTPError as error:
        _raise_unless_missing(error)
        return []


def _raise_unless_missing(error: requests.HTTPError) -> None:
    if error.response is None or error.response.status_code != HTTPStatus.NOT_FOUND:
        raise error


def _consecutive(urls: Iterable[str], gps: float, wanted: Span) -> list[list[str]]:
    """Each file that holds `gps`, between those of its neighbours that `wanted` reaches into."""
    spans = {url_segment(url): url for url in urls if url_overlaps_segment(url, wanted)}
    ending = {end: [url] for (_, end), url in spans.items()}
    starting = {start: [url] for (start, _), url in spans.items()}
    return [
        [*ending.get(start, []), url, *starting.get(end, [])]
        for (start, end), url in spans.items()
        if start <= gps < end
    ]


def _cost(urls: list[str], rank: int, wanted: Span) -> tuple[float, int, int]:
    """What is lacking of `wanted` counts most, then the rank, and then the size of the download."""
    start, end = urllist_extent(urls)
    return max(start - wanted[0], 0) + max(wanted[1] - end, 0), rank, end - start
