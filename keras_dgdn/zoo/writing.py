"""Writing a preset's folder."""

import contextlib
import dataclasses
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgdn_runtime import InputError
from dgdn_runtime.manifest import KERAS, MANIFEST, ONNX, Checksum, Manifest
from dgdn_runtime.presets import read_manifest
from dgdn_runtime.storage import drafts_in

if TYPE_CHECKING:
    from keras_dgdn.models.image_vae import ImageVAE

README = "README.md"


def card_page(manifest: Manifest) -> str:
    """The card as Markdown, which a model hub shows."""
    card = dict(manifest.card)
    title = card.pop("title", "A keras-dgdn preset")
    summary = card.pop("summary", f"A trained `{manifest.model}`.")
    use = "Pass this folder, or its address, to `keras_dgdn.from_preset` or to a `dgdn` command."
    if ONNX in manifest.files:
        use += " `dgdn_runtime.load` serves it without Keras."
    else:
        use += " It needs its backbone, and `dgdn zoo get` makes its ONNX file."
    sections = [f"## {topic.capitalize()}\n\n{text}" for topic, text in card.items()]
    return "\n\n".join([f"# {title}", summary, use, *sections]) + "\n"


def check_free(folder: Path, overwrite: bool, how: str) -> None:
    """Refuse a folder where a preset would replace other work. `how` is the way to overwrite."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"Expected a folder for the preset at {folder}. Found a file.")
    if (folder / MANIFEST).exists():
        if not overwrite:
            raise InputError(f"{folder} holds a preset. Choose another folder, or pass {how}.")
    elif taken := [name for name in (KERAS, ONNX) if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists, and is no preset's. Choose another folder.")


def _may_replace_readme(folder: Path) -> bool:
    """One that a person wrote or edited stays."""
    if not (folder / README).exists():
        return True
    with contextlib.suppress(InputError, OSError, UnicodeError):
        return (folder / README).read_text("utf-8") == card_page(read_manifest(folder))
    return False


def write(folder: Path, manifest: Manifest, files: Mapping[str, Path]) -> None:
    """Copy `files` in, under a manifest that lists them. Nothing changes until all are ready."""
    folder.mkdir(parents=True, exist_ok=True)
    checksums = {name: Checksum.of(path) for name, path in files.items()}
    manifest = dataclasses.replace(manifest, files=checksums)
    with drafts_in(folder) as name:
        drafts = [shutil.copyfile(path, Path(name, each)) for each, path in files.items()]
        texts = {README: card_page(manifest)} if _may_replace_readme(folder) else {}
        for each, text in (texts | {MANIFEST: manifest.to_json()}).items():
            drafts.append(Path(name, each))
            drafts[-1].write_text(text, "utf-8", "replace", newline="\n")
        for draft in drafts:
            draft.replace(folder / draft.name)
    if ONNX not in files:
        (folder / ONNX).unlink(missing_ok=True)


def _save_small(model: "ImageVAE", path: Path) -> None:
    """Without the optimizer and the teacher, and compressed."""
    model.plain_copy().save(plain := path.with_stem("plain"))
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))


def save(model: "ImageVAE", folder: Path, card: Any, overwrite: bool) -> None:
    """Write a model as a preset, with the arguments of `ImageVAE.save_to_preset`."""
    if not (isinstance(card, Mapping) and all(isinstance(t, str) for t in (*card, *card.values()))):
        raise InputError(f"Expected `card` to map each topic to its text. Found: {card!r}.")
    check_free(folder, overwrite, "overwrite=True")
    model.metadata()  # A captioner without a vocabulary ends here.
    with tempfile.TemporaryDirectory() as name:
        files = {KERAS: Path(name, KERAS)}
        _save_small(model, files[KERAS])
        if not model.backbone:  # A backbone is large, and is published elsewhere.
            files[ONNX] = Path(name, ONNX)
            export(model, files[ONNX])
        backbone = model.backbone.name if model.backbone else None
        write(folder, Manifest(type(model).__name__, backbone, dict(card), {}), files)


def export(model: "ImageVAE", path: Path) -> None:
    """A preset's ONNX file. That of a trained model of images alone gives novelty."""
    model.export(path, novelty=(not model.head and model.seen.fitted) or None)
