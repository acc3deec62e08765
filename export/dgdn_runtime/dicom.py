"""A DICOM file's first frame. Of its other tags, only a hash of the patient's ID is given out."""

import contextlib
import hashlib
import threading
import warnings
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from dgdn_runtime.header import Header, Scientific

_ONE_AT_A_TIME = threading.Lock()
# pydicom needs plugins for these kinds of compression, and imagecodecs has each of the decoders.
_DECODERS = {
    "1.2.840.10008.1.2.4.57": "jpeg8_decode",
    "1.2.840.10008.1.2.4.70": "jpeg8_decode",
    "1.2.840.10008.1.2.4.80": "jpegls_decode",
    "1.2.840.10008.1.2.4.81": "jpegls_decode",
}
# The values of these scanners are in physical units, whatever their number of bits.
_MEASURING = ("CT", "PT")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """pydicom's warnings quote the values of tags. Only one thread may change the filters."""
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        yield


def is_dicom(start: bytes) -> bool:
    """Whether a file starts with these 132 bytes as DICOM does. Old files have no preamble."""
    return start[128:] == b"DICM" or (start[:2] == b"\x08\0" and start[3:4] == b"\0")


def hashed(patient: str) -> str:
    """Give what stands for a patient's ID, in any case, wherever two are compared."""
    return hashlib.sha256(patient.strip().casefold().encode(errors="replace")).hexdigest()


def _stored(tags: Any) -> np.ndarray:
    """The first frame's values, before any rescaling."""
    import imagecodecs
    from pydicom import encaps, pixels

    if not (decoder := _DECODERS.get(tags.file_meta.TransferSyntaxUID)):
        return pixels.pixel_array(tags, index=0)
    frames, samples = int(tags.get("NumberOfFrames") or 1), tags.get("SamplesPerPixel", 1)
    frame = encaps.get_frame(tags.PixelData, 0, number_of_frames=frames)
    # Room for just the stated size keeps a frame that is far larger from being decoded.
    room = bytearray(2 * tags.Rows * tags.Columns * samples)
    values = getattr(imagecodecs, decoder)(frame, out=room).astype("int32")
    values = values.reshape(tags.Rows, tags.Columns, samples) % 2**tags.BitsStored
    if tags.get("PixelRepresentation") == 1:
        values -= 2**tags.BitsStored * (values >= 2 ** (tags.BitsStored - 1))
        return (values if samples > 1 else values[..., 0]).astype("int16")
    values = values.astype("uint8" if tags.BitsAllocated <= 8 else "uint16")
    if tags.PhotometricInterpretation == "YBR_FULL" and decoder == "jpegls_decode":
        return pixels.convert_color_space(values, "YBR_FULL", "RGB")
    return values if samples > 1 else values[..., 0]


def _padding(stored: np.ndarray, tags: Any, reader: int) -> Any:
    """Where the frame has no data. The first two readers knew one signed value for that."""
    value = tags.get("PixelPaddingValue")
    if reader < 3 or not isinstance(value, int):
        return tags.get("PixelRepresentation") == 1 and stored == value
    limit = tags.get("PixelPaddingRangeLimit")
    ends = np.array([value, limit if isinstance(limit, int) else value]).astype(stored.dtype)
    return (stored >= ends.min()) & (stored <= ends.max())


def open_dicom(file: IO[bytes], reader: int) -> Scientific:
    """The file, rescaled as its tags say, and with white as the highest value."""
    import pydicom
    from pydicom import pixels as reading

    with _quietly():
        tags = pydicom.dcmread(file, force=True, defer_size=4096)
        if "Rows" not in tags:
            raise ValueError("expected an image, found a DICOM file without one")
        tags.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        patient = str(tags.get("PatientID") or "").strip()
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
            stored = _stored(tags)
            if palette:
                return reading.apply_color_lut(stored, tags)[..., :3]
            gaps = _padding(stored, tags, reader)
            if kind == "MONOCHROME1":
                stored = ~stored if signed else 2**tags.BitsStored - 1 - stored
            values = stored if same else reading.apply_modality_lut(stored, scale)
        return np.atleast_3d(np.where(gaps, np.float32("nan"), values) if np.any(gaps) else values)

    full_scale = (
        255 if bits <= 8 and same and not signed else 65535 if "PixelData" in tags else None
    )
    plain = same and not (signed or palette) and tags.get("Modality") not in _MEASURING
    if reader > 2 and plain and full_scale == 65535 and 8 <= tags.BitsStored < 16:
        full_scale = 2**tags.BitsStored - 1
    channels = 3 if palette else tags.get("SamplesPerPixel", 1)
    header = Header(tags.Rows, tags.Columns, channels, full_scale, frames)
    return Scientific(
        header, pixels, tags.Rows * tags.Columns * channels, hashed(patient) if patient else None
    )
