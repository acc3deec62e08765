import io
import json
import struct
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dgdn_runtime import InputError, decoding
from dgdn_runtime.preprocessing import Preprocessing

RGB, GREY = Preprocessing((16, 16, 3)), Preprocessing((16, 16, 1))
RAMP = (np.add.outer(np.arange(16) * 12, np.arange(16) * 4)).astype("uint8")


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        file, format, **options
    )
    return file.getvalue()


def gap(a, b):
    return np.abs(a.astype(float) - b).mean()


@pytest.mark.parametrize(
    "format", ["PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "HEIC"]
)
def test_each_format_is_decoded_by_content(format, tmp_path):
    path = tmp_path / "größe 1.TXT"
    if format == "HEIC":
        pillow_heif.from_pillow(Image.fromarray(RAMP).convert("RGB")).save(path, quality=95)
    else:
        path.write_bytes(encoded(RAMP, format))
    assert gap(GREY.read(path)[..., 0], RAMP) < 2


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_each_mode_gives_the_same_pixels(mode):
    data = encoded(Image.fromarray(RAMP).convert(mode), "TIFF")
    np.testing.assert_array_equal(RGB.read(data), np.dstack([RAMP] * 3))
    np.testing.assert_array_equal(GREY.read(data)[..., 0], RAMP)


def test_transparency_is_laid_over_white():
    assert (RGB.read(encoded(Image.new("RGBA", (4, 4), (9, 9, 9, 0)))) == 255).all()


@pytest.mark.parametrize("format", ["PNG", "TIFF", "JPEG", "WEBP"])
def test_exif_rotation_is_applied_once(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encoded(np.rot90(RAMP[:, :8]).copy(), format, exif=exif)
    assert gap(Preprocessing((16, 8, 1)).read(data)[..., 0], RAMP[:, :8]) < 2
    assert decoding.inspect(data)[:2] == (16, 8)


@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.tiff_encode])
def test_twelve_bits_of_colour_are_kept(encode, rng):
    pixels = rng.integers(0, 4096, (16, 16, 3), "uint16")
    data = bytes(encode(pixels))
    np.testing.assert_array_equal(Preprocessing((16, 16, 3), 0, 4095, 65535).read(data), pixels)
    assert decoding.inspect(data) == (16, 16, 3, 65535, 1)


def test_full_scale_maps_to_full_scale():
    deep = RAMP.astype("uint16") * 257
    sixteen = Preprocessing((16, 16, 1), 0, 65535, 65535)
    unit = Preprocessing((16, 16, 1), 0, 1, 1)
    for data in (encoded(RAMP), encoded(deep), encoded(np.float32(RAMP / 255), "TIFF")):
        np.testing.assert_array_equal(GREY.read(data)[..., 0], RAMP)
        np.testing.assert_allclose(sixteen.read(data)[..., 0], deep, atol=0.1)
        np.testing.assert_allclose(unit.read(data)[..., 0], RAMP / 255, atol=1e-6)
    with pytest.warns(UserWarning, match="nearly blank"):
        GREY.read(encoded(RAMP.astype("uint16")))


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        (np.uint8([3, 200]), (0, 255, "uint8")),
        (np.float64([3, 200]), (0, 255, "uint8")),
        (np.uint8([0, 1]), (0, 1, "uint8")),
        (np.float32([0.1, 0.9]), (0, 1, "float32")),
        (np.array([False, True]), (0, 1, "float32")),
        (np.uint16([291, 694]), (291, 694, "float32")),
        (np.float32([-1.5, 2.5]), (-1.5, 2.5, "float32")),
    ],
)
def test_the_scale_that_training_pixels_give(pixels, expected):
    fitted = Preprocessing.fit(pixels.reshape(2, 1, 1, 1))
    assert (fitted.low, fitted.high, fitted.dtype) == expected


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=4))
def test_training_pixels_pass_their_own_check(values):
    images = np.float32(values).reshape(-1, 1, 1, 1)
    fitted = Preprocessing.fit(images)
    assert fitted.low <= images.min() <= images.max() <= fitted.high > fitted.low
    np.testing.assert_array_equal(fitted.check(images), images)


@given(st.sampled_from(["PNG", "JPEG", "BMP", "GIF", "WEBP"]), st.floats(0, 0.6))
def test_a_cut_file_is_an_input_error(format, share):
    data = encoded(RAMP, format)
    with pytest.raises(InputError, match="Cannot read the image"):
        GREY.read(data[: int(len(data) * share)])


def test_too_many_pixels_are_refused_from_the_header():
    data = bytearray(encoded(RAMP))
    data[16:24] = struct.pack(">II", 20_000, 20_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(InputError, match="at most 250,000,000 pixels"):
        GREY.read(bytes(data))


def test_the_public_samples_read_as_their_sources_say(shared_data):
    forms = shared_data / "image-forms"
    for folder, reference, others in [
        ("exif-orientation", "Portrait_1.jpg", "Portrait_*.jpg"),
        ("pillow", "hopper.jpg", "hopper_orientation_?.jpg"),
        ("pillow", "hopper.jpg", "hopper.*"),
        ("pillow", "tiff_16bit_RGB_target.png", "tiff_16bit_RGB.tiff"),
        ("pillow", "g4_orientation_1.tif", "g4_orientation_6.tif"),
        ("pillow", "transparent.png", "transparent.*"),
        ("heif", "RGB_8__29x100.png", "RGB_8_*.heif"),
    ]:
        expected, paths = RGB.read(forms / folder / reference), list((forms / folder).glob(others))
        assert paths
        for path in paths:
            assert gap(RGB.read(path), expected) < 6, path
    for name in ("RGB_10__29x100.heif", "L_12__29x100.heif"):  # Ramps over the full scale.
        assert np.ptp(RGB.read(forms / "heif" / name)) > 200
    for name in ("16bit.cropped.tif", "16bit.MM.cropped.tif", "16bit.deflate.tif"):
        pixels, full_scale = decoding.decode(forms / "pillow" / name, (64, 64, 1))
        assert (pixels.min(), pixels.max(), full_scale) == (291, 694, 65535)
    expectations = list((forms / "pngsuite" / "expected").glob("*.json"))
    assert expectations
    for path in expectations:
        png = forms / "pngsuite" / f"{path.stem.removesuffix('_to8')}.png"
        height, width = decoding.inspect(png)[:2]
        rgba = np.reshape(json.loads(path.read_text()), (height, width, 4)).astype(float)
        rgba *= 255 / (65535 if rgba.max() > 255 else 255)
        expected = rgba[..., :3] * rgba[..., 3:] / 255 + 255 - rgba[..., 3:]
        assert gap(Preprocessing((height, width, 3)).read(png), expected) < 1, png


def test_only_an_older_model_decodes_a_large_jpeg_at_a_reduced_size(rng):
    Image.fromarray(rng.integers(0, 256, (256, 256), "uint8")).save(file := io.BytesIO(), "JPEG")
    whole = np.asarray(Image.open(file).resize((8, 8), Image.Resampling.BILINEAR))
    new, old = (Preprocessing((8, 8, 1), **each) for each in ({}, {"reader": 2}))
    np.testing.assert_array_equal(new.read(file.getvalue())[..., 0], whole)
    assert (old.read(file.getvalue())[..., 0] != whole).any()
