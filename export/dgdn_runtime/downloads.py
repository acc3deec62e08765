"""Fetching from an address. A file reaches its place only whole, and with the right SHA-256."""

import contextlib
import http.client
import os
import re
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from dgdn_runtime.errors import InputError
from dgdn_runtime.manifest import MAX_JSON_BYTES, Checksum
from dgdn_runtime.storage import replacing

_PATIENCE_SECONDS = 30
_BUSY, _PAUSES = (429, 500, 502, 503, 504), (0.5, 1, 2, 4)
_HUB = re.compile(r"hf://([\w.-]+/[\w.-]+)(?:@(.+?))?/?", re.ASCII)
_THIS_MACHINE = ("127.0.0.1", "localhost", "::1")


class UnreachableError(InputError):
    """The server gave no answer, or only part of one."""


def _hub() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def _require_secure(url: str) -> None:
    """Checksums come the same way as the files, so that way must be one that nobody can alter."""
    parts = urllib.parse.urlsplit(url)
    if parts.scheme != "https" and not (parts.scheme == "http" and parts.hostname in _THIS_MACHINE):
        raise InputError(f"Expected an https:// address, or http:// on this machine. Found: {url}")


def below(address: str, *names: str) -> str:
    """The URL of a file or folder below an `https://` or `hf://` address."""
    if address.startswith("hf://"):
        if not (match := _HUB.fullmatch(address)):
            raise InputError(
                f"Expected hf://owner/repo or hf://owner/repo@revision. Found: {address}"
            )
        address = f"{_hub()}/{match[1]}/resolve/{urllib.parse.quote(match[2] or 'main', safe='')}"
    try:
        parts = urllib.parse.urlsplit(address)
    except ValueError as error:
        raise InputError(f"Expected an address. Found {address}: {error}.") from None
    _require_secure(address)
    path = urllib.parse.quote("/".join([parts.path.rstrip("/"), *names]), safe="/%@:+~")
    return parts._replace(path=path, fragment="").geturl()


class _Redirects(urllib.request.HTTPRedirectHandler):
    """The token follows a redirect within the hub, and no other."""

    def redirect_request(self, *arguments: Any) -> Any:
        request = super().redirect_request(*arguments)
        return request and _request(request.full_url, arguments[0].has_header("Authorization"))


def _request(url: str, with_token: bool = True) -> urllib.request.Request:
    _require_secure(url)
    request = urllib.request.Request(url, headers={"User-Agent": "keras-dgdn"})
    if url.startswith(f"{_hub()}/"):
        import huggingface_hub

        if huggingface_hub.is_offline_mode():
            raise UnreachableError(f"Cannot download {url}, since HF_HUB_OFFLINE is set.")
        if with_token and (token := huggingface_hub.get_token()):
            request.add_unredirected_header("Authorization", f"Bearer {token}")
    return request


def _open(url: str) -> Any:
    """A server that says that it is busy is asked again after each of some pauses."""
    opener = urllib.request.build_opener(_Redirects)
    for pause in _PAUSES:
        try:
            return opener.open(_request(url), timeout=_PATIENCE_SECONDS)
        except urllib.error.HTTPError as error:
            if error.code not in _BUSY:
                raise
            error.close()
        time.sleep(pause)
    return opener.open(_request(url), timeout=_PATIENCE_SECONDS)


def _chunks(url: str, most: int) -> Iterator[bytes]:
    """The answer's body, which is left off once it is longer than `most`."""
    try:
        with _open(url) as response:
            while most >= 0 and (chunk := response.read1(2**16)):
                most -= len(chunk)
                yield chunk
            if most >= 0 and response.length:
                raise http.client.IncompleteRead(b"")
    except urllib.error.HTTPError as error:
        error.close()
        kind = UnreachableError if error.code >= 500 or error.code == 429 else InputError
        raise kind(f"Cannot download {url}: it was refused with status {error.code}.") from None
    except (http.client.IncompleteRead, ConnectionResetError):
        raise UnreachableError(f"Cannot download {url}: it was cut short. Try again.") from None
    except (http.client.HTTPException, OSError, UnicodeError) as error:
        cause = getattr(error, "reason", error)
        raise UnreachableError(f"Cannot download {url}: {cause}.") from None


def read(url: str) -> bytes:
    """A small file."""
    return b"".join(_chunks(url, MAX_JSON_BYTES))


def _shown(chunks: Iterator[bytes], name: str, total: int) -> Generator[bytes, None, None]:
    """Yield `chunks` under a line on standard error: each percent on a terminal, else a few."""
    step, end = (1, "\r") if sys.stderr.isatty() else (25, "\n")
    done, last = 0, -1
    try:
        for chunk in chunks:
            yield chunk
            done += len(chunk)
            if (percent := min(100, 100 * done // max(total, 1)) // step * step) > last:
                last = percent
                print(
                    f"Downloading {name}: {percent}% of {total / 1e6:.1f} MB",
                    end=end,
                    file=sys.stderr,
                )
    finally:
        print(end="\n" * (end == "\r" and last >= 0), file=sys.stderr, flush=True)


def download(url: str, path: Path, wanted: Checksum) -> None:
    """Write `path`. Each download has a draft of its own, so any number can run at once."""
    with replacing(path) as draft:
        chunks = _shown(_chunks(url, wanted.bytes), path.name, wanted.bytes)
        with draft.open("wb") as file, contextlib.closing(chunks):
            file.writelines(chunks)
        if (size := draft.stat().st_size) < wanted.bytes:
            raise InputError(
                f"Cannot download {url}: it was cut short at {size:,} of {wanted.bytes:,} bytes, "
                "and was not kept. Try again."
            )
        if not wanted.matches(draft):
            raise InputError(
                f"Expected {url} to have the SHA-256 {wanted.sha256}, as its manifest says. Found "
                "an altered file, which was not kept."
            )
