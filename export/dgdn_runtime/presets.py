"""Finding a preset by its name, folder or address, and giving its files once they are checked."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import json
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from dgdn_runtime import downloads
from dgdn_runtime.errors import InputError
from dgdn_runtime.manifest import KERAS, MANIFEST, MAX_JSON_BYTES, ONNX, PLAIN_NAME, Manifest
from dgdn_runtime.storage import cache_folder, replacing

# Lists a zoo's names, for a zoo at an address, whose folders cannot be listed.
INDEX = "index.json"
RESEARCH_ONLY = "research-only.json"


def is_address(source: str | os.PathLike[str]) -> bool:
    """Whether it is one, rather than a name or a path."""
    return "://" in os.fspath(source)


def is_model_file(source: str | os.PathLike[str]) -> bool:
    """Whether it is named like one file of a model, and so is no preset."""
    return not is_address(source) and Path(source).suffix.lower() in (".keras", ".onnx")


def _cached(key: str) -> Path:
    return cache_folder() / "presets" / hashlib.sha256(os.fsencode(key)).hexdigest()[:24]


@dataclasses.dataclass(frozen=True)
class Preset:
    """`source` is what the user called it. With an `address`, `folder` is in the cache."""

    source: str
    manifest: Manifest
    folder: Path
    address: str | None = None

    def file(self, name: str) -> Path:
        """One of the manifest's files, downloaded if need be. It is checked at every use."""
        path, wanted = self.folder / name, self.manifest.files[name]
        if not wanted.matches(path):
            if self.address is None:
                found = "an altered or cut file" if path.exists() else "nothing"
                raise InputError(
                    f"Expected {path} to have the SHA-256 {wanted.sha256}, as {MANIFEST} says. "
                    f"Found {found}. Get the preset again."
                )
            downloads.download(downloads.below(self.address, name), path, wanted)
        if self.address:
            self._remember(self.address)
        return path

    def _remember(self, address: str) -> None:
        """Only now that it has given a good file may the manifest stand in for the server's."""
        text, last = self.manifest.to_json(), _cached(address).with_suffix(".json")
        if not last.exists() or last.read_bytes() != text.encode():
            with replacing(last) as draft:
                draft.write_bytes(text.encode())

    @property
    def local_export(self) -> Path:
        """Where the ONNX file of a preset that has none of its own is kept, once it is made."""
        return _cached(self.manifest.files[KERAS].sha256) / ONNX

    @property
    def for_research(self) -> bool:
        """Whether this is one of the project's presets whose terms allow only research."""
        return self.manifest.card.get("title") in research_only()

    @property
    def terms(self) -> str:
        """The card's terms as a line to print, which is empty if it has none."""
        return one_line(f"Terms: {text}") if (text := self.manifest.card.get("terms")) else ""

    def onnx(self) -> Path | None:
        """The ONNX file, if there is one yet."""
        if ONNX in self.manifest.files:
            return self.file(ONNX)
        return self.local_export if self.local_export.is_file() else None

    def require_onnx(self) -> Path:
        """The ONNX file, or an error that says how to make it."""
        if found := self.onnx():
            return found
        raise InputError(
            f"The preset {self.source} is on a backbone, so its ONNX file is exported locally. Run "
            "`dgdn zoo get` on it once. For a machine without keras-dgdn, add `--out FOLDER` and "
            "load that folder there."
        )


def read_manifest(folder: Path) -> Manifest:
    """That of the preset in `folder`."""
    with (folder / MANIFEST).open("rb") as file:
        return Manifest.from_json(file.read(MAX_JSON_BYTES + 1), str(folder / MANIFEST))


def _at_address(source: str, address: str) -> Preset:
    url, last = downloads.below(address, MANIFEST), _cached(address).with_suffix(".json")
    try:
        text = downloads.read(url)
    except downloads.UnreachableError as error:
        if not last.is_file():
            raise
        print(f"{error} Using the cached copy.", file=sys.stderr)
        text = last.read_bytes()
    manifest = Manifest.from_json(text, url)
    return Preset(source, manifest, _cached(json.dumps(manifest.files, sort_keys=True)), address)


def _own_zoo() -> Path:
    """It is inside the package in a wheel, and at the top of a checkout."""
    own = Path(__file__).parent / "zoo"
    return own if own.is_dir() else own.parents[2] / "zoo"


def research_only() -> list[str]:
    """The names of the project's presets whose terms allow only research. No wheel holds them."""
    return json.loads((_own_zoo() / RESEARCH_ONLY).read_bytes())


def _in_clone() -> dict[str, Path]:
    """The folders of those presets, if the clone from which pip installed the package is there."""
    for name in ("keras-dgdn", "dgdn-runtime"):
        for package in importlib.metadata.distributions(name=name):
            origin = urlsplit(
                json.loads(package.read_text("direct_url.json") or "{}").get("url", "")
            )
            if origin.scheme == "file":
                root = Path(url2pathname(origin.path))
                zoo = (root.parent if root.name == "export" else root) / "zoo"
                return {n: zoo / n for n in research_only() if (zoo / n / MANIFEST).is_file()}
    return {}


def _folders(zoo: Path) -> dict[str, Path]:
    found = {path.parent.name: path.parent for path in zoo.glob(f"[!.]*/{MANIFEST}")}
    lacks = zoo == _own_zoo() and not found.keys() >= {*research_only()}
    return _in_clone() | found if lacks else found


@functools.cache
def _print_once(text: str) -> None:
    print(text, file=sys.stderr)


def one_line(text: str) -> str:
    """Make a card's text safe to print. It is anybody's, and must not steer the terminal."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _zoo() -> str | Path:
    """`DGDN_ZOO`, or the package's own."""
    if not (chosen := os.environ.get("DGDN_ZOO", "").strip()):
        return _own_zoo()
    if is_address(chosen):
        return chosen
    if not (folder := Path(chosen).expanduser()).is_dir():
        raise InputError(f"Expected DGDN_ZOO to be a folder or an address. Found: {chosen}")
    return folder


def names() -> list[str]:
    """The names of the zoo's presets."""
    if isinstance(zoo := _zoo(), Path):
        return sorted(_folders(zoo))
    text = downloads.read(url := downloads.below(zoo, INDEX))
    try:
        if isinstance(found := json.loads(text), list) and all(map(PLAIN_NAME.fullmatch, found)):
            return sorted(found)
    except (RecursionError, TypeError, ValueError):
        pass
    raise InputError(f"Expected a JSON list of presets' names in {url}. Found something else.")


def named(name: str) -> Preset:
    """The zoo's preset of this name."""
    if isinstance(zoo := _zoo(), str):
        return _at_address(name, downloads.below(zoo, name))
    return Preset(name, read_manifest(folder := _folders(zoo)[name]), folder)


def _find(source: str | os.PathLike[str], also: str) -> Preset:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected {also}a preset's name, folder or address. Found: {source!r}.")
    if is_address(text := os.fspath(source)):
        return _at_address(text, text.strip().removesuffix(f"/{MANIFEST}"))
    path = Path(os.path.expanduser(text))
    if os.path.isfile((folder := path.parent if path.name == MANIFEST else path) / MANIFEST):
        return Preset(text, read_manifest(folder), folder)
    remote = isinstance(_zoo(), str)
    if PLAIN_NAME.fullmatch(text) if remote else text in names():
        return named(text)
    if text in research_only():
        raise InputError(
            f"The preset {text} is for research only, so the package does not hold it. If that "
            f"suits your use, pass the folder zoo/{text} of a clone of keras-dgdn in its place, or "
            "set DGDN_ZOO to the folder or address of a zoo that has it."
        )
    found = "another kind of file" if os.path.exists(path) else "nothing"
    found = f"a folder without {MANIFEST}" if os.path.isdir(path) else found
    listed = "" if remote else f" The zoo has: {', '.join(names()) or 'no presets'}."
    raise InputError(
        f"Expected {also}a preset's name, folder or address. Found {found} at {text}.{listed}"
    )


def find(source: str | os.PathLike[str], also: str = "") -> Preset:
    """The preset that `source` stands for. A folder that holds one comes before a name.

    One that is for research only prints its terms. `also` says what else the caller takes, for
    the message.
    """
    if (preset := _find(source, also)).for_research:
        _print_once(
            f"The preset {preset.manifest.card['title']} is for research only. {preset.terms}"
        )
    return preset
