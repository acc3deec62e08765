"""A DICOM file's first frame. Of its other tags, only the patient's ID is ever given out."""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import IO

import numpy as np

from dgdn_runtime.header import Header, Scientific

_ONE_AT_A_TIME = threading.Lock()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """pydicom's warnings quote the values of tags. Only one thread may change the filters."""
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        yield


def is_dicom(start: bytes) -> bool:
    """Whether a file starts with these 132 bytes as DICOM does. Old files have no preamble."""
    return start[128:] == b"DICM" or (start[:2] == b"\x08\0" and start[3:4] == b"\0")


def open_dicom(file: IO[bytes]) -> Scientific:
    """The file, rescaled as its tags say, and with white as the highest value."""
    import pydicom
    from pydicom import pixels as reading

    with _quietly():
        tags = pydicom.dcmread(file, force=True, defer_size=4096)
        if "Rows" not in tags:
            raise ValueError("expected an image, found a DICOM file without one")
        tags.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        patient = str(tags.get("PatientID") or "").strip() or None
        frames = 1 + (int(tags.get("NumberOfFrames") or 1) > 1)
    kind, signed = tags.PhotometricInterpretation, tags.get("PixelRepresentation") == 1
    # Enhanced files keep the scale with their frames.
    groups = [*tags.get("PerFrameFunctionalGroupsSequence", [])[:1]]
    groups += tags.get("SharedFunctionalGroupsSequence", [])
    scale = next((s for g in groups for s in g.get("PixelValueTransformationSequence", [])), tags)
    same = (scale.get("RescaleSlope") or 1, scale.get("RescaleIntercept") or 0) == (1, 0)
    same &= "ModalityLUTSequence" not in scale
    palette = kind == "PALETTE COLOR"
    bits = tags.RedPaletteColorLookupTableDescriptor[2] if palette else tags.BitsAllocated

    def pixels() -> np.ndarray:
        with _quietly():
            stored = reading.pixel_array(tags, index=0)
            if palette:
                return reading.apply_color_lut(stored, tags)[..., :3]
            gaps = stored == tags.get("PixelPaddingValue") if signed else False
            if kind == "MONOCHROME1":
                stored = ~stored if signed else 2**tags.BitsStored - 1 - stored
            values = stored if same else reading.apply_modality_lut(stored, scale)
        return np.atleast_3d(np.where(gaps, np.float32("nan"), values) if np.any(gaps) else values)

    full_scale = (
        255 if bits <= 8 and same and not signed else 65535 if "PixelData" in tags else None
    )
    channels = 3 if palette else tags.get("SamplesPerPixel", 1)
    header = Header(tags.Rows, tags.Columns, channels, full_scale, frames)
    return Scientific(header, pixels, tags.Rows * tags.Columns * channels, patient)
