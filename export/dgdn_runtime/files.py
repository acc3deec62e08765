"""Finding the images in a folder."""

import itertools
import os
import re
import warnings
from collections.abc import Callable, Iterator

from dgdn_runtime import decoding
from dgdn_runtime.errors import InputError
from dgdn_runtime.terminal import printable

_JUNK = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir")
EXTENSION = r"\.(?:jpe?g|jfif|mpo|png|webp|bmp|gif|tiff?|p[gpb]m|avif|hei[cf]|dcm|dicom)"
_EXTENSION = re.compile(f"{EXTENSION}$", re.I)
_VIDEO = re.compile(r"\.(?:mp4|m4v|mov|avi|mkv|webm|wmv|asf|mpe?g|mts|m2ts|3gp|flv|h264)$", re.I)
# Names are sorted this many at a time, which keeps memory flat in a folder of any size.
_SORTED_RUN = 10_000


def is_junk(name: str) -> bool:
    """Whether a file or folder is one that an operating system or tool left behind."""
    return name.startswith(".") or name.lower() in _JUNK


def is_video(path: str) -> bool:
    """Whether a file's name is that of a video."""
    return bool(_VIDEO.search(path))


def videos_left_out(count: int, example: str) -> str:
    """Give the note for so many videos, of which this is one."""
    return (
        f"Videos are left out: {count:,}, such as {example}. To use one, save its frames as images."
    )


def is_image(path: str) -> bool:
    """Whether a file claims to be an image by its name, or is one by its content."""
    if _EXTENSION.search(path):
        return True
    try:
        decoding.inspect(path)
    except InputError:
        return False
    return True


def walk(
    folder: str, on_junk: Callable[[str], object] | None = None, above: frozenset[str] = frozenset()
) -> Iterator[str]:
    """Every file below `folder` but junk. Links are followed, unless they lead in a circle."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        while run := sorted(itertools.islice(entries, _SORTED_RUN), key=lambda entry: entry.name):
            for entry in run:
                if is_junk(entry.name):
                    if on_junk:
                        on_junk(entry.path)
                elif entry.is_dir():
                    yield from walk(entry.path, on_junk, above | {real})
                elif entry.is_file() or entry.is_symlink():
                    yield entry.path


def images_in(folder: str) -> Iterator[str]:
    """The images below `folder`. A folder without any is an error, and videos get a warning."""
    images, videos, example = 0, 0, ""
    for path in walk(folder):
        if is_image(path):
            images += 1
            yield path
        elif is_video(path):
            videos, example = videos + 1, path
    note = videos_left_out(videos, example) * bool(videos)
    if not images:
        raise InputError(f"Expected images in the folder {folder}. Found none. {note}".strip())
    if note:
        warnings.warn(printable(note), stacklevel=2)
