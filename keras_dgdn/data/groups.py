"""The groups that files show by themselves: a patient's scans, a photo's versions, and bursts."""

import itertools
import re
from collections.abc import Callable, Iterator

import numpy as np

from dgdn_runtime import dicom
from keras_dgdn.data.catalogue import Catalogue

# Roboflow calls each version of `coil.jpg` `coil_jpg.rf.HASH.jpg`.
_VERSION = re.compile(r"([^/]+?)\.rf\.[0-9A-Za-z]{8,}[^/]*$")
# Frames of one camera that follow each other within so many seconds are a series.
_BURST_SECONDS = 3
# A series is one burst if it has few frames, or if it has at most 50 and is a tenth of the images
# or less. A longer one may be a production line, so its pixels decide.
_FEW_FRAMES, _MOST_FRAMES, _MOST_SHARE = 10, 50, 0.1
# As shares of the usual distance between two images: the most that a long series' frames are apart
# on average if it shows scenes, and the most that two frames of one scene are apart.
_SHOWS_SCENES, _SAME_SCENE = 0.75, 0.5
_SAMPLED_PAIRS = 500

# For pairs of images' ids, as (n, 2), how different each pair looks.
Distances = Callable[[np.ndarray], np.ndarray]


def _assign(catalogue: Catalogue, groups: dict[str, list[int]], note: str) -> None:
    """Make a group of each list that has several images, and say so."""
    groups = {name: images for name, images in groups.items() if len(images) > 1}
    rows = [(name, image) for name, images in groups.items() for image in images]
    catalogue.db.executemany("UPDATE images SET grp = ? WHERE id = ?", rows)
    if groups:
        catalogue.notes.add(
            "groups",
            f"{note.format(images=len(rows), groups=len(groups))} Each is kept as a group, on one "
            'side of every split. To turn this off, pass --group-column "".',
        )


def _versions(catalogue: Catalogue) -> dict[str, list[int]]:
    query = "SELECT id, name, class FROM images WHERE grp IS NULL AND name LIKE '%.rf.%'"
    photos: dict[str, dict[int, list[int]]] = {}
    for image, name, number in catalogue.db.execute(query):
        if found := _VERSION.search(name):
            photos.setdefault(found[1], {}).setdefault(number, []).append(image)
    groups: dict[str, list[int]] = {}
    for photo, by_class in photos.items():
        if len(by_class.keys() - {-1}) > 1:  # Several photos had this name, as `cat/1.jpg` may.
            groups |= {f"{photo} in class {n}": images for n, images in by_class.items()}
        else:
            groups[photo] = list(itertools.chain(*by_class.values()))
    return groups


def _series(catalogue: Catalogue) -> Iterator[list[int]]:
    rows = catalogue.db.execute(
        "SELECT id, camera, taken FROM images WHERE grp IS NULL AND taken NOT NULL "
        "ORDER BY camera, taken, name"
    )
    frames: list[int] = []
    last_camera, last_taken = None, 0
    for image, camera, taken in rows:
        if frames and (camera != last_camera or taken - last_taken > _BURST_SECONDS):
            yield frames
            frames = []
        frames.append(image)
        last_camera, last_taken = camera, taken
    if frames:
        yield frames


def _scenes(frames: list[int], distances: Distances, usual: float) -> list[list[int]]:
    """A long series, cut where the picture changes. Parts in no order give no scenes at all."""
    steps = distances(np.array(list(itertools.pairwise(frames))))
    if steps.mean() >= _SHOWS_SCENES * usual:
        return []
    cuts = np.flatnonzero(steps > _SAME_SCENE * usual) + 1
    return [scene.tolist() for scene in np.split(np.array(frames), cuts)]


def _bursts(catalogue: Catalogue, distances: Distances) -> dict[str, list[int]]:
    ids = np.fromiter(catalogue.db.execute("SELECT id FROM images ORDER BY name"), ("int64", 1))
    longest = np.clip(_MOST_SHARE * len(ids), _FEW_FRAMES, _MOST_FRAMES)
    series = list(_series(catalogue))
    bursts = [frames for frames in series if 1 < len(frames) <= longest]
    if long := [frames for frames in series if len(frames) > longest]:
        usual = distances(np.random.default_rng(0).choice(ids[:, 0], (_SAMPLED_PAIRS, 2))).mean()
        bursts += [scene for frames in long for scene in _scenes(frames, distances, usual)]
    query = "SELECT name FROM images WHERE id = ?"
    return {f"burst from {catalogue.one(query, frames[0])}": frames for frames in bursts}


def of_patients(catalogue: Catalogue) -> None:
    """Group DICOM files that a table gave no group. `--group-column ""` turns this off too.

    Groups are written out with a run. So a patient's is called by its first file, and so is any
    group of the table whose name is a patient's ID.
    """
    if not catalogue.one("SELECT count(patient) FROM images"):
        return
    (db := catalogue.db).create_function("hashed", 1, dicom.hashed)
    db.executescript(
        """DROP TABLE IF EXISTS patients; CREATE TABLE patients (hash PRIMARY KEY, called);
        INSERT INTO patients SELECT patient, 'the patient of ' || min(name) FROM images
        WHERE patient NOT NULL GROUP BY 1;
        UPDATE images SET grp = (SELECT called FROM patients WHERE hash = hashed(grp))
        WHERE grp NOT NULL AND hashed(coalesce(grp, '')) IN (SELECT hash FROM patients);
        INSERT OR REPLACE INTO patients SELECT patient, min(grp) FROM images
        WHERE patient NOT NULL AND grp NOT NULL GROUP BY 1;"""
    )
    query = """UPDATE images SET grp = (SELECT called FROM patients WHERE hash = patient)
        WHERE grp IS NULL AND patient NOT NULL"""
    if catalogue.wants_groups and (count := db.execute(query).rowcount):
        catalogue.notes.add("groups", f"{count:,} DICOM files have their patient as their group.")


def of_photos(catalogue: Catalogue, distances: Distances) -> None:
    """Group the versions of a photo and the frames of a burst, where they have no group yet."""
    if not catalogue.wants_groups:
        return
    note = "By their names, {images:,} images are Roboflow's versions of {groups:,} photos."
    _assign(catalogue, _versions(catalogue), note)
    note = "By their EXIF times, {images:,} images are the frames of {groups:,} bursts."
    _assign(catalogue, _bursts(catalogue, distances), note)
