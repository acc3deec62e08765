"""TIFF and DICOM files, each of which the test writes from values that it knows."""

import contextlib
import dataclasses
import io

import numpy as np
import pydicom
import pytest
import tifffile
from helpers import TINY, shapes, small_backbone
from hypothesis import given
from hypothesis import strategies as st
from imagecodecs import cms_profile, jpeg8_encode, jpegls_encode
from PIL import Image

import dgdn_runtime
import keras_dgdn as dgdn
from dgdn_runtime import InputError, decoding
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.features.backbone import mixing

BANDS = np.random.default_rng(0).integers(100, 4000, (9, 7, 13)).astype("uint16")
GREY, RGB, FOUR = BANDS[..., :1], BANDS[..., :3], BANDS[..., :4]


def first(pixels):
    return np.moveaxis(pixels, 2, 0)


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


def dicom(pixels, kind="MONOCHROME2", bits=12, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID, data.PatientName = pydicom.uid.CTImageStorage, "Private^Name"
    data.set_pixel_data(pixels, kind, bits)
    data.update(tags)
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def changed(content, change):
    change(data := pydicom.dcmread(io.BytesIO(content)))
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def padded(pixels, *ends):
    def change(data):
        for name, end in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), ends, strict=False):
            data.add_new(name, "US", end)

    return changed(dicom(pixels[..., 0]), change)


def compressed(pixels, syntax, encode, **options):
    def change(data):
        data.file_meta.TransferSyntaxUID = f"1.2.840.10008.1.2.4.{syntax}"
        frame = encode(pixels[..., 0].astype("uint16") % 4096, **options)
        data.PixelData = pydicom.encaps.encapsulate([bytes(frame)])

    return changed(dicom(pixels[..., 0]), change)


def no_data(value):
    return [(42113, "s", 0, value, True)]


STACK = np.stack([first(FOUR), first(FOUR) // 2])
HOLED = np.where(GREY > 3000, np.nan, GREY)
SHOWN, WIDE = np.uint16(65535) * (GREY < 3000), np.tile(BANDS[..., :5], (2, 2, 1))
FORMS = {
    "planar": (tiff(first(RGB), photometric="rgb", planarconfig="separate"), RGB),
    "tiled, big-endian": (tiff(GREY[..., 0] / 7, byteorder=">", tile=(16, 16)), GREY / 7),
    "signed": (tiff(-GREY[..., 0].astype("int16"), byteorder=">"), -1.0 * GREY),
    "white is zero": (tiff(~GREY[..., 0], photometric="miniswhite"), GREY),
    "infrared": (tiff(FOUR, photometric="rgb", extrasamples=["unspecified"]), FOUR),
    "alpha": (tiff(np.dstack([RGB, SHOWN]), photometric="rgb"), np.where(SHOWN, RGB, 65535)),
    "data tagged as alpha": (tiff(FOUR, photometric="rgb"), FOUR),
    "rows as pages": (tiff(WIDE), WIDE),
    "compressed rows": (tiff(WIDE[..., :2], compression="zlib"), WIDE[..., :2]),
    "13 bands": (tiff(BANDS, photometric="minisblack", planarconfig="contig"), BANDS),
    "ImageJ": (tiff(STACK, imagej=True, metadata={"axes": "ZCYX"}), FOUR),
    "OME": (tiff(STACK.swapaxes(0, 1), ome=True, metadata={"axes": "CTYX"}), FOUR),
    "pages": (tiff(first(BANDS), photometric="minisblack"), GREY),
    "turned": (tiff(np.rot90(GREY[..., 0]), extratags=[(274, "H", 1, 6, True)]), GREY),
    "NaN": (tiff(HOLED[..., 0]), HOLED),
    "no data": (tiff(np.where(GREY > 3000, 0, GREY)[..., 0], extratags=no_data("0")), HOLED),
    "DICOM": (dicom(GREY[..., 0], RescaleSlope=2, RescaleIntercept=-1000), 2.0 * GREY - 1000),
    "MONOCHROME1": (dicom(4095 - GREY[..., 0], "MONOCHROME1"), GREY),
    "frames": (dicom(first(BANDS)), GREY),
    "padding": (padded(np.where(GREY > 3000, 4095, GREY), 4095), HOLED),
    "range of padding": (padded(GREY, 4095, 3001), HOLED),
    "lossless JPEG": (compressed(GREY, "70", jpeg8_encode, lossless=True, bitspersample=12), GREY),
    "JPEG-LS": (compressed(GREY, "80", jpegls_encode), GREY),
    "signed JPEG-LS": (compressed(np.int16(GREY) - 2048, "80", jpegls_encode), GREY - 2048.0),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_gives_the_values_that_its_writer_meant(form):
    data, expected = FORMS[form]
    assert decoding.inspect(data)[:3] == expected.shape
    np.testing.assert_allclose(decoding.decode(data, expected.shape)[0], expected, rtol=1e-6)
    with pytest.raises(InputError, match="Cannot read the image"):
        decoding.decode(data[:200], expected.shape)


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(list(FORMS)),
    st.lists(st.tuples(st.integers(0, 900), st.integers(0, 255)), max_size=4),
)
def test_a_damaged_file_is_read_or_refused(form, changes):
    data = bytearray(FORMS[form][0])
    for place, value in changes:
        data[place % len(data)] = value
    with contextlib.suppress(InputError):
        shape = FORMS[form][1].shape
        if decoding.extent(bytes(data), shape).pixels < 1e6:
            assert decoding.decode(bytes(data), shape)[0].shape == shape


def test_a_band_that_looks_like_alpha_is_kept_for_a_model_that_has_it():
    pixels = decoding.decode(FORMS["alpha"][0], FOUR.shape)[0]
    np.testing.assert_array_equal(pixels, np.dstack([RGB, SHOWN]))
    with pytest.raises(InputError, match="3 channels, found 4"):
        decoding.decode(FORMS["data tagged as alpha"][0], RGB.shape)


def test_full_scale_follows_the_bits_that_are_stored():
    scale = Preprocessing(GREY.shape, 0, 4095, 4095)
    ten = scale.read(dicom(GREY[..., 0] // 4, bits=10))
    np.testing.assert_allclose(ten, scale.read(dicom(GREY[..., 0])), atol=4)
    assert decoding.inspect(dicom(GREY[..., 0], Modality="CT")).full_scale == 65535


def test_a_pyramid_gives_its_smallest_level_that_is_large_enough(monkeypatch):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(np.full((256, 256), 1, "uint8"), subifds=2, tile=(16, 16))
        for value, side in ((2, 64), (3, 16)):
            writer.write(np.full((side, side), value, "uint8"), subfiletype=1, tile=(16, 16))
    data = file.getvalue()
    assert [decoding.decode(data, (side, side, 1))[0].max() for side in (65, 64, 8)] == [1, 2, 3]
    assert decoding.decode(data, (8, 8, 1), reader=2)[0].max() == 1
    monkeypatch.setattr(decoding, "MAX_PIXELS", 5000)
    assert decoding.inspect(data) == (256, 256, 1, 255, 1)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF"])
def test_a_colour_profile_is_converted_to_srgb(kind):
    def read(profile, reader=decoding.READER):
        image = Image.new("RGB", (8, 8), (60, 160, 110))
        image.save(file := io.BytesIO(), kind, icc_profile=profile)
        return decoding.decode(file.getvalue(), (1, 1, 3), reader)[0].ravel()

    # With sRGB's primaries and no gamma, only sRGB's own curve is left to apply.
    primaries = [0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1]
    linear = cms_profile("rgb", whitepoint=[0.3127, 0.329, 1], primaries=primaries, gamma=1.0)
    plain = read(b"")
    np.testing.assert_allclose(
        read(linear), 255 * (1.055 * (plain / 255) ** (1 / 2.4) - 0.055), atol=2
    )
    for same in (read(cms_profile("srgb")), read(b"damaged"), read(linear, reader=2)):
        np.testing.assert_array_equal(same, plain)


def test_a_model_of_the_second_reader_keeps_its_rules():
    shapes = {form: decoding.inspect(FORMS[form][0], 2)[:4] for form in FORMS}
    assert shapes["data tagged as alpha"] == (9, 7, 3, 65535)
    assert (shapes["rows as pages"], shapes["frames"]) == ((14, 5, 1, 65535), (9, 7, 1, 65535))
    assert decoding.decode(FORMS["padding"][0], GREY.shape, 2)[0].max() == 4095


def test_a_stored_model_reads_as_it_did():
    stored = Preprocessing.from_json({"image_shape": [9, 7, 1], "high": 4000, "full_scale": 65535})
    data = FORMS["white is zero"][0]
    np.testing.assert_array_equal(stored.read(data), ~GREY)
    np.testing.assert_array_equal(dataclasses.replace(stored, reader=2).read(data), GREY)
    assert dgdn.from_preset("mnist").pixel_scale.get().reader == 1


def test_no_data_is_left_out_of_the_range_and_filled(tmp_path):
    for number in range(2):
        pixels = np.nan_to_num(HOLED[..., 0] + number, nan=-9999).astype("float32")
        (tmp_path / f"{number}.tif").write_bytes(tiff(pixels, extratags=no_data("-9999")))
    data = dgdn.read_images(tmp_path)
    assert (data.preprocessing.low, data.preprocessing.high) == (GREY.min(), np.nanmax(HOLED) + 1)
    np.testing.assert_array_equal(data.train.x[0], np.nan_to_num(HOLED, nan=GREY.min()))
    np.testing.assert_array_equal(data.train.x[0], data.preprocessing.read(tmp_path / "0.tif"))


def test_groups_of_channels_for_a_backbone():
    assert (np.arange(4) @ mixing(4, 3)).tolist() == [0, 1, 2, 3, 3, 3]
    np.testing.assert_allclose(np.arange(30) @ mixing(30, 3), np.arange(15) * 2 + 0.5)


@pytest.mark.parametrize("on_backbone", [False, True])
def test_a_faint_last_channel_decides_from_training_to_serving(tmp_path, rng, on_backbone):
    def write(folder, count, seed):
        x, y = shapes(count, seed)
        bright = rng.integers(30_000, 60_000, (count, 12, 12, 3)) // (1 + 255 * on_backbone)
        for row, pixels in enumerate(np.concatenate([bright, x], axis=3).astype("uint16")):
            (path := folder / "abc"[y[row]] / f"{row}.tif").parent.mkdir(
                exist_ok=True, parents=True
            )
            path.write_bytes(tiff(first(pixels), imagej=True, metadata={"axes": "CYX"}))

    write(tmp_path / "in" / "train", 150, 0)
    write(tmp_path / "in" / "test", 30, 1)
    how = {"backbone": small_backbone(), "steps": 5} if on_backbone else {"architecture": TINY}
    run = dgdn.train(tmp_path / "in", out=tmp_path / "run", **{"steps": 300} | how)
    assert run.metrics["test"]["error"] < 0.2
    scale = dgdn_runtime.load(run.path / "model.onnx").metadata.preprocessing
    assert scale.ranges[3] == (0, 255)
    files = sorted((tmp_path / "in" / "test" / "a").iterdir())
    stored = dgdn.load(run.path / "model.keras", backbone=how.get("backbone"))
    np.testing.assert_allclose(
        [each.probabilities for each in run.predict(files, heat_maps=tmp_path / "heat")],
        stored.predict(np.stack(list(map(scale.read, files))), verbose=0),
        atol=1e-3,
    )


def test_a_dicom_file_s_patient_is_its_group_and_no_other_tag_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("DGDN_CACHE", str(tmp_path / "cache"))
    for row in range(40):
        (path := tmp_path / "in" / "ab"[row % 2] / f"IM{row}").parent.mkdir(
            exist_ok=True, parents=True
        )
        path.write_bytes(dicom(GREY[..., 0] + row, PatientID=f"Private{row // 4}"))
    with pytest.warns(UserWarning, match="40 DICOM files have their patient as their group"):
        data = dgdn.read_images(tmp_path / "in", validation=0.3)
    sides = [{int(name[4:]) // 4 for name in side.files} for side in (data.train, data.validation)]
    assert (len(sides[1]), sides[0] & sides[1]) == (3, set())
    (table := tmp_path / "t.csv").write_text("file,label,patient\nIM0,a,private0\nIM5,b,\n")
    found = dgdn.check(tmp_path / "in", table, table=tmp_path / "out.csv")
    written = [
        path.read_bytes() for path in (*(tmp_path / "cache").iterdir(), tmp_path / "out.csv")
    ]
    assert not any(b"private" in each.lower() for each in [*written, str(found).encode()])
    assert written[-1].count(b"the patient of a/IM0,") == 4
