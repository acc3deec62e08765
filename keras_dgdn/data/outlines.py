"""The masks of a catalogue's images: from a folder of pictures, or a labelling tool's export."""

import contextlib
import os
import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from dgdn_runtime import InputError, decoding, files
from dgdn_runtime.masks import NAMES_KEY
from keras_dgdn.data import listing, mask_pixels, masks, names, pairing
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.exports import finding
from keras_dgdn.data.exports.annotated import Texts
from keras_dgdn.data.images import UNLABELED
from keras_dgdn.data.mask_pixels import MOST_CLASSES, NONE, Marked

UNKNOWN = "255"
_EXPORTED = "(shapes)"


def _is_small_number(name: str) -> bool:
    return name.isdecimal() and len(name) < 3 and int(name) < MOST_CLASSES


def in_order(found: Iterable[str]) -> list[str]:
    """Name each class number. Small numbers keep their own, and the others are counted off."""
    own = list({names.key(name): name for name in sorted(found) if name != NONE}.values())
    if all(map(_is_small_number, own)):
        return list(map(str, range(max(map(int, own), default=0) + 1)))
    if len(own) >= MOST_CLASSES:
        raise InputError(
            f"Expected fewer than {MOST_CLASSES} classes in the masks. Found {len(own):,}."
        )
    return [NONE, *sorted(own, key=names.class_order)]


def resized(mask: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Give class numbers at the height and width of this shape."""
    picture = Image.fromarray(mask.astype("uint8"))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.NEAREST)).astype("int8")


class Masks:
    """Reads each image's mask when it is asked for.

    Attributes:
        paths: For the id of each image that has a picture for its mask, that picture.
    """

    def __init__(self, catalogue: Catalogue, paths: dict[int, Path]) -> None:
        self._catalogue, self.paths, self._clear_is_none = catalogue, paths, False
        palettes, painted = [], False
        for path in paths.values():
            picture = decoding.as_stored(path)[0]
            palettes.append(mask_pixels.palette_of(picture))
            painted |= NAMES_KEY in picture.info
        pairs = {pair for palette in palettes for pair in (palette or {}).items()}
        # A program that packs each file into a palette of its own leaves only the colours to go by.
        self._by_palette = None not in palettes and len(dict(pairs)) == len(pairs)
        self._by_palette &= all(
            number == 0 for number, colour in pairs if colour == NONE and (0, NONE) not in pairs
        )
        query = "SELECT id FROM images WHERE class = 0"
        found, gaps = set[str](), False
        for (image,) in catalogue.db.execute(query).fetchall():
            places, own = self._marked(image)
            found, gaps = (
                found | {own[n] for n in np.unique(places) if n >= 0},
                gaps or bool((places < 0).any()),
            )
        others = found - {NONE, UNKNOWN}
        self._has_unknown = UNKNOWN in found and bool(others) and all(map(_is_small_number, others))
        self._clear_is_none = gaps and not painted and NONE not in found and len(found) == 1
        self.names = in_order(others if self._has_unknown else found)
        if self._has_unknown:
            catalogue.notes.add("masks", "In the masks, 255 stands for a pixel that is unknown.")
        if gaps and not painted:
            meaning = (
                "no class, since there is only one other" if self._clear_is_none else "unknown"
            )
            catalogue.notes.add("masks", f"The masks' transparent or blurred pixels are {meaning}.")

    def _marked(self, image: int) -> Marked:
        file = os.fsdecode(self._catalogue.one("SELECT path FROM images WHERE id = ?", image))
        height, width = decoding.inspect(file)[:2]
        if image not in self.paths:
            shapes = self._catalogue.shapes_of(image) or []
            for size in (each.size for each in shapes if each.size and max(each.size) > 1):
                if abs(size[0] / size[1] * height / width - 1) > 0.05:
                    raise InputError(
                        f"Expected shapes for the {width}×{height} pixels of {file}. Found that "
                        f"they were drawn on {size[0]:g}×{size[1]:g}."
                    )
            return mask_pixels.of_shapes(shapes, width, height)
        found = mask_pixels.of_file(self.paths[image], self._by_palette)
        if found.places.shape != (height, width):
            raise InputError(
                f"Expected the mask {self.paths[image]} to have its image's size, "
                f"{width}×{height}. Found {found.places.shape[1]}×{found.places.shape[0]}."
            )
        return found

    def of(self, image: int, classes: Sequence[str]) -> np.ndarray:
        """Give an image's mask at its own size, as numbers of these classes and -1 for unknown."""
        places, own = self._marked(int(image))
        numbers = {names.key(name): number for number, name in enumerate(classes)}
        numbers = {UNKNOWN: 1} | numbers if list(classes) == [NONE, "1"] else numbers
        numbers |= {UNKNOWN: UNLABELED} if self._has_unknown else {}
        if strange := [name for name in own if names.key(name) not in numbers]:
            file = self._catalogue.one("SELECT name FROM images WHERE id = ?", int(image))
            raise InputError(
                f"Expected the model's classes, {list(classes[1:20])}, in the mask of {file}. "
                f"Found: {strange[0]!r}."
            )
        last = 0 if self._clear_is_none else UNLABELED
        return np.array([*(numbers[names.key(name)] for name in own), last], "int8")[places]


def mask_name(catalogue: Catalogue, image: str) -> str:
    """Name a new mask after its image, with the extension too if another image has that stem."""
    stem = posixpath.splitext(image)[0]
    alone = len(pairing.Pairing(catalogue.db).candidates(f"{stem}.png")) == 1
    return f"{stem if alone else image}.png"


def _pictures(catalogue: Catalogue, folder: Path) -> dict[int, Path]:
    """The masks leave the catalogue. In the images' own folder, they end like `_mask`."""
    db, root = catalogue.db, Path(os.path.abspath(folder))
    among = catalogue.source.resolve().is_relative_to(folder.resolve())
    paths = [Path(each) for each in files.walk(str(root)) if files.is_image(each)]
    paths = [path for path in paths if not among or masks.image_stem(path.stem) != path.stem]
    db.create_function("is_mask", 1, set(map(os.fsencode, paths)).__contains__)
    catalogue.ignored += db.execute("DELETE FROM images WHERE is_mask(path)").rowcount
    pairs, found = pairing.Pairing(db), dict[int, Path]()
    for path in paths:
        own = listing.name_below(root, path)
        name = pairs.image_of(own) or pairs.image_of(
            f"{masks.image_stem(own.rpartition('.')[0])}.png"
        )
        if name is None:
            catalogue.problems.add("masks with no image", f"No image matches the mask {path}.")
        elif (image := catalogue.one("SELECT id FROM images WHERE name = ?", name)) in found:
            raise InputError(f"Expected one mask for {name}. Found {found[image]} and {path}.")
        else:
            found[image] = path
            db.execute("UPDATE images SET label = ?, class = 0 WHERE id = ?", (own, image))
    if paths and not found:
        raise InputError(
            f"Expected masks with the names of their images, such as "
            f"{catalogue.one('SELECT min(name) FROM images')}. Found no image for {paths[0]}."
        )
    return found


def take(catalogue: Catalogue, path: Path, encoding: str | None = None) -> None:
    """Give a catalogue's images the masks in this folder, or the shapes of this export."""
    if catalogue.archive:
        raise InputError(
            "Expected a folder of images with --masks. For arrays, use `OutlineModel`."
        )
    if not path.exists():
        raise InputError(
            f"Expected a folder of masks, or an export, at {path}. Found nothing there."
        )
    export, db = None, catalogue.db
    with contextlib.suppress(*[finding.NoExportError] * path.is_dir()):
        export = finding.at(path, db, Texts(encoding, catalogue.notes))
    if export:
        catalogue.join((at, [row._replace(label="")]) for at, row in finding.rows(export, True))
        db.execute(
            "UPDATE images SET label = ?, class = 0 WHERE id IN (SELECT image FROM shapes)",
            (_EXPORTED,),
        )
    elif not path.is_dir():
        raise InputError(f"Expected a folder of masks, or a labelling tool's export. Found {path}.")
    catalogue.masks = found = Masks(catalogue, {} if export else _pictures(catalogue, path))
    catalogue.target, catalogue.target_names = "masks", found.names
    if len(found.names) > 2 and not all(map(_is_small_number, found.names)):
        listed = ", ".join(f"{n} for {name!r}" for n, name in enumerate(found.names) if n)
        catalogue.notes.add("masks", f"The model's masks will have 0 for no class, {listed}.")
