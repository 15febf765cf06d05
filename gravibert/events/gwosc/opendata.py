"""An event's open data, fetched from GWOSC once and then read from the cache."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import h5py
import numpy as np
import requests
from filelock import FileLock
from gwosc import api
from gwosc.utils import url_segment, urllist_extent
from tenacity import RetryError

from gravibert.data.segment import Layout
from gravibert.data.strain.series import REACH
from gravibert.errors import GravibertError, InputError, require
from gravibert.events.gwosc.download import cause_of, download
from gravibert.events.gwosc.releases import Listing, Release, Span, look_up
from gravibert.storage.files import atomic, read_stamped, remove_partial_files, stamp, write_json

log = logging.getLogger(__name__)

_STRAIN = "strain/Strain"
_OFF_CENTRE = 2
"""GWOSC's 32 s files are centred on their event to within this many seconds."""


@dataclass(frozen=True)
class OpenEvent:
    """An event whose strain files are in the cache.

    Attributes:
        gps: Its time, as GWOSC gives it.
        paths: The files, grouped by detector, and within a detector in the order of time.
        notes: What is missing, or comes from another version of the event.
    """

    gps: float
    paths: list[Path]
    notes: list[str]


class FetchError(GravibertError):
    """The server could not be reached, or did not send what was asked for."""


class _Unusable(InputError):
    """GWOSC has no data from one detector at the event."""


def fetch_event(
    name: str, cache_dir: str | Path, detectors: Sequence[str] = (), duration: int = 4
) -> OpenEvent:
    """Fetch an event's time and strain from GWOSC, unless the cache has them.

    Args:
        name: Such as `GW150914`, `GW150914-v4` or `GW150914@GWTC-2.1-confident`.
        cache_dir: The files are kept in its folder `gwosc/NAME`.
        detectors: Those that are wanted. By default, all that any version of the event offers.
        duration: The seconds that will be analysed. The files hold eight times as much, for the PSD.
    """
    folder = Path(cache_dir).expanduser() / "gwosc" / name
    listing, notes = _listing(folder)
    for detector in detectors:
        offered = f"GWOSC has {name} from {', '.join(listing.releases)}, and not from {detector}"
        require(detector in listing.releases, "; ".join([offered, *notes]))
    paths: list[Path] = []
    for detector in detectors or listing.releases:
        try:
            files, remarks = _fetch_detector(listing, detector, Layout(listing.gps, duration), folder)
        except _Unusable as cause:
            require(not detectors, f"{detector} cannot be used for {name}: {cause}")
            files, remarks = [], [f"{detector} is left out: {cause}"]
        paths += files
        notes += remarks
    require(paths, "; ".join([f"GWOSC has no strain for {name}", *notes]))
    return OpenEvent(listing.gps, paths, notes)


def _listing(folder: Path) -> tuple[Listing, list[str]]:
    """What GWOSC offers of the event, from the cache or else from the server; and a note if that is in doubt.

    The `event.json` of version 0.2 may lack a detector, so it is used only if the server cannot be reached.
    """
    index, earlier = folder / "releases.json", folder / "event.json"
    if index.exists():
        return Listing.from_json(read_stamped(index, "open-releases")), []
    listed = read_stamped(earlier, "open-event") if earlier.exists() else None
    try:
        with _fetching(folder.name, KeyError, TypeError, IndexError):
            listing = look_up(folder.name)
    except FetchError:
        if listed is None:
            raise
        releases = {detector: [Release(folder.name, [url])] for detector, url in listed["urls"].items()}
        note = f"GWOSC could not be asked, and the cache's list, {', '.join(releases)}, may lack a detector"
        return Listing(listed["gps"], folder.name, releases), [note]
    write_json(index, stamp("open-releases") | asdict(listing))
    return listing, []


def _fetch_detector(
    listing: Listing, detector: str, layout: Layout, folder: Path
) -> tuple[list[Path], list[str]]:
    """The files of the best release that has data throughout the analysed segment, and notes on them."""
    reach = min(4 * layout.duration, REACH) - _OFF_CENTRE
    wanted = layout.gps - reach, layout.gps + reach
    segment = layout.start, layout.start + layout.duration
    choices = listing.choices(detector, wanted)
    for tried, choice in enumerate(choices):
        files = {url: _cached(url, folder) for url in choice.urls}
        if sum(_seconds_of_data(path, segment) for path in files.values()) < layout.duration - 1e-3:
            continue
        urls = [url for url, path in files.items() if _seconds_of_data(path, wanted)]
        start, end = urllist_extent(urls)
        notes = []
        if choice.source != listing.version and (tried or _only_elsewhere(listing, choices)):
            notes.append(f"{detector} comes from {choice.source}, in place of {listing.version}")
        if start > wanted[0] or end < wanted[1]:
            notes.append(f"GWOSC has {detector} only from GPS {start} to {end}")
        return [files[url] for url in urls], notes
    raise _Unusable(
        f"its data are missing (NaN) between GPS {segment[0]:.1f} and {segment[1]:.1f}"
        if choices
        else "GWOSC lists it, but has no 4096 Hz file of it at that time"
    )


def _only_elsewhere(listing: Listing, choices: list[Release]) -> bool:
    """Whether the event's own version has no file of a detector that another release has."""
    return all(choice.source != listing.version for choice in choices)


def _seconds_of_data(path: Path, span: Span) -> float:
    """How much of this span a file of GWOSC's fills with numbers."""
    start, end = url_segment(path.name)
    with h5py.File(path, locking=False) as file:
        rate = len(file[_STRAIN]) / (end - start)
        first, last = (max(round((time - start) * rate), 0) for time in span)
        return np.isfinite(file[_STRAIN][first:last]).sum() / rate


def _cached(url: str, folder: Path) -> Path:
    path = folder / Path(url).name
    if _is_whole(path):
        return path
    with FileLock(folder / ".lock"), _fetching(folder.name, InputError):
        if not _is_whole(path):
            remove_partial_files(folder)
            log.info("Fetching %s", url)
            with atomic(path) as checked:
                download(url, arriving := path.with_name(f"{path.name}.part"))
                arriving.replace(checked)
                require(_is_whole(checked), f"{url} is no strain file")  # but an error page, for instance
    return path


def _is_whole(path: Path) -> bool:
    """HDF5 records a file's length, so one that was cut short does not open."""
    try:
        with h5py.File(path, locking=False) as file:
            return _STRAIN in file
    except OSError:
        return False


@contextmanager
def _fetching(name: str, *faults: type[Exception]) -> Iterator[None]:
    """Turn a failed request into a `FetchError`. `faults` are the errors that a malformed reply causes."""
    caught: tuple[type[Exception], ...] = (requests.RequestException, RetryError, *faults)
    try:
        yield
    except caught as error:
        cause = "it stays busy or silent" if isinstance(error, RetryError) else cause_of(error)
        cause = "its reply is not as expected" if isinstance(error, faults) else cause
        raise FetchError(
            f"{name} could not be fetched from {api.DEFAULT_URL} ({cause});"
            " the same command goes on where it stopped, or give the files as strain="
        ) from None
