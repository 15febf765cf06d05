"""A download that shows its progress, waits for a busy server, and goes on where it was broken off."""

import logging
import time
from http import HTTPStatus
from pathlib import Path

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from gravibert.console import transfer

log = logging.getLogger(__name__)

BROKEN = requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError
"""What a connection raises when it cannot be made, or ends before the reply does."""

_ATTEMPTS = 7  # in a row that bring no new byte
_PATIENCE = 60  # seconds without a byte
_CHUNK = 2**16


def download(url: str, partial: Path) -> None:
    """Add to `partial` what it lacks of the file at `url`. After an error it keeps what has arrived."""
    partial.touch()
    furthest, failures = partial.stat().st_size, 0
    while True:
        try:
            return _fetch_rest(url, partial)
        except (*BROKEN, requests.HTTPError) as error:
            size = partial.stat().st_size
            furthest, failures = max(size, furthest), 0 if size > furthest else failures + 1
            if failures == _ATTEMPTS or not _may_pass(error):
                raise
            pause = _pause(error, failures)
            log.info("The download stopped (%s); trying again in %.0f s", cause_of(error), pause)
            time.sleep(pause)


def cause_of(error: Exception) -> str:
    """A few words on why a request failed."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP status {error.response.status_code}"
    return type(error).__name__


def _fetch_rest(url: str, partial: Path) -> None:
    held = partial.stat().st_size
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={held}-"} if held else {})
    with requests.get(url, headers=headers, stream=True, timeout=_PATIENCE) as reply:
        if reply.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing was left to fetch
        reply.raise_for_status()
        if reply.status_code != HTTPStatus.PARTIAL_CONTENT:
            held = 0  # this server sends only whole files
        length = reply.headers.get("Content-Length")
        total = held + int(length) if length else None
        with partial.open("ab" if held else "wb") as file:
            file.writelines(transfer(reply.iter_content(_CHUNK), Path(url).name, held, total))


def _may_pass(error: requests.RequestException) -> bool:
    if error.response is None:
        return True
    status = error.response.status_code
    return status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or status >= 500


def _pause(error: requests.RequestException, failures: int) -> float:
    """The seconds that the server asks for, or else a wait that doubles with each failure."""
    asked = "" if error.response is None else error.response.headers.get("Retry-After", "")
    try:
        return Retry().parse_retry_after(asked)
    except InvalidHeader:
        return 2**failures // 2
