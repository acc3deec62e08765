"""Finding the image of a file that has its name, such as an annotation or a mask."""

import posixpath
import sqlite3

from dgdn_runtime import InputError
from keras_dgdn.data import layout, names


def stem(name: str) -> str:
    """Give the key of a file's name, without its folders and its extension."""
    return names.key(posixpath.splitext(name.replace("\\", "/").rpartition("/")[2])[0])


def _folders(name: str) -> set[str]:
    return set(map(names.key, name.split("/")[:-1]))


def _splits(name: str) -> set[str]:
    return set(filter(None, map(layout.split_in, _folders(name))))


class Pairing:
    """Pairs files with the images of a catalogue's database."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.create_function("stem", 1, stem)
        db.create_function("folder", 1, lambda name: names.key(posixpath.dirname(name)))
        db.executescript(
            """DROP TABLE IF EXISTS pairing;
            CREATE TABLE pairing AS
            SELECT stem(name) AS stem, folder(name) AS folder, name FROM images;
            CREATE INDEX by_pairing ON pairing (stem, folder);"""
        )

    def candidates(self, file: str) -> list[str]:
        """Name the images that a file may be for: those beside it, or else in like folders."""
        query, db = "SELECT name FROM pairing WHERE stem = ?", self._db
        for own in (stem(file), stem(stem(file))):  # The file may be called `a.jpg.json`.
            beside = db.execute(
                f"{query} AND folder = ?", (own, names.key(posixpath.dirname(file)))
            )
            found = [name for (name,) in beside.fetchall() or db.execute(query, (own,))]
            found = [
                n
                for n in found
                if len(_splits(n) | _splits(file)) < 2 or _splits(n) & _splits(file)
            ]
            if own != stem(file):
                found = [name for name in found if stem(f"{name}.") == stem(file)]
            if found:
                shared = [len(_folders(name) & _folders(file)) for name in found]
                return [n for n, count in zip(found, shared, strict=True) if count == max(shared)]
        return []

    def image_of(self, file: str, stated: str = "") -> str | None:
        """Name a file's image, if it has one. A name that the file has `stated` settles a tie."""
        found = self.candidates(file)
        base = names.key(stated.replace("\\", "/").rpartition("/")[2])
        found = [name for name in found if names.key(posixpath.basename(name)) == base] or found
        if len(found) > 1:
            raise InputError(
                f"Expected one image for {file}. Found two: {found[0]} and {found[1]}. Move it "
                "beside its image, or leave the other out with --exclude."
            )
        return found[0] if found else None
