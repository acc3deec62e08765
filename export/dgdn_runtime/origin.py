"""What a file says about where it comes from, by which training knows related images."""

import datetime
import re
from typing import NamedTuple

from PIL import ExifTags, Image

_TAG = ExifTags.Base


class Origin(NamedTuple):
    """A hash of a DICOM file's patient, or a photo's camera and its clock's time in seconds."""

    patient: str | None = None
    camera: str | None = None
    taken: int | None = None


def of_photo(image: Image.Image) -> Origin:
    """The camera and the time in an image's EXIF. Damaged or blank tags give neither."""
    if image.format == "PNG" and "exif" not in image.info:  # Looking would decode the whole file.
        return Origin()
    try:
        exif = image.getexif()
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        text = str(tags.get(_TAG.DateTimeOriginal) or tags.get(_TAG.DateTime))
        year, month, day, hour, minute, second = map(int, re.findall(r"\d+", text)[:6])
        time = datetime.datetime(year, month, day, hour, minute, second, tzinfo=datetime.UTC)
    except Exception:  # Pillow fails on damaged tags in many ways, and the pixels may still do.
        return Origin()
    camera = ascii([tags.get(tag) for tag in (_TAG.Make, _TAG.Model, _TAG.BodySerialNumber)])
    return Origin(None, camera, int(time.timestamp()))
