"""An event's open data, fetched from GWOSC once and then read from the cache."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import requests
from filelock import FileLock
from gwosc import api, datasets, locate, utils
from tenacity import RetryError

from gravibert.data.strain_files import read_strain
from gravibert.errors import GravibertError, InputError, require
from gravibert.files import atomic, read_stamped, remove_partial_files, stamp, write_json
from gravibert.parameters import DETECTORS

log = logging.getLogger(__name__)

_PATIENCE = 60  # seconds without a byte


def fetch_event(name: str, cache_dir: str | Path, detectors: Sequence[str] = ()) -> tuple[float, list[Path]]:
    """The event's GPS time, and a strain file for each of these detectors, or for all that saw it."""
    folder = Path(cache_dir).expanduser() / "gwosc" / name
    index = folder / "event.json"
    if not index.exists():
        with _fetching(name, KeyError, TypeError, IndexError):
            write_json(index, stamp("open-event") | _look_up(name))
    listed = read_stamped(index, "open-event")
    gps, urls = listed["gps"], listed["urls"]
    for detector in detectors:
        require(detector in urls, f"GWOSC has {name} from {', '.join(urls)}, and not from {detector}")
    return gps, [_download(urls[detector], folder, gps) for detector in detectors or urls]


@contextmanager
def _fetching(name: str, *faults: type[Exception]) -> Iterator[None]:
    """`faults` are what a reply of the wrong kind leads to."""
    caught: tuple[type[Exception], ...] = (requests.RequestException, RetryError, *faults)
    try:
        yield
    except caught as error:
        cause = "its reply is not as expected" if isinstance(error, faults) else type(error).__name__
        raise GravibertError(
            f"{name} could not be fetched from {api.DEFAULT_URL} ({cause});"
            " try again, or give its files as strain="
        ) from None


def _look_up(name: str) -> dict[str, object]:
    """For each detector, the shortest file at 4096 Hz that holds the event."""
    try:
        gps, urls = datasets.event_gps(name, host=api.DEFAULT_URL), {}
    except requests.HTTPError as error:
        if error.response is not None and error.response.status_code == requests.codes.not_found:
            raise InputError(
                f"GWOSC knows no event {name}; from O3 on, names go as GW190521_074359"
            ) from None
        raise
    for detector in sorted(datasets.event_detectors(name, host=api.DEFAULT_URL).intersection(DETECTORS)):
        spans = {
            url: utils.url_segment(url)
            for url in locate.get_event_urls(name, detector=detector, host=api.DEFAULT_URL)
        }
        if lengths := {url: end - start for url, (start, end) in spans.items() if start <= gps < end}:
            urls[detector] = min(lengths, key=lengths.__getitem__)
    require(urls, f"GWOSC has no strain from LIGO or Virgo for {name}")
    return {"gps": gps, "urls": urls}


def _download(url: str, folder: Path, gps: float) -> Path:
    path = folder / Path(url).name
    if path.exists():
        return path
    with FileLock(folder / ".lock"), _fetching(folder.name, InputError):
        if not path.exists():
            remove_partial_files(folder)
            log.info("Fetching %s", url)
            with requests.get(url, stream=True, timeout=_PATIENCE) as reply, atomic(path) as partial:
                reply.raise_for_status()
                with partial.open("wb") as file:
                    file.writelines(reply.iter_content(2**20))
                read_strain(partial, gps)  # so that the cache never holds an error page
    return path
