"""TIFF and DICOM files, each of which the test writes from values that it knows."""

import dataclasses
import io

import numpy as np
import pydicom
import pytest
import tifffile
from helpers import TINY, shapes, small_backbone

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


def dicom(pixels, kind="MONOCHROME2", **tags):
    data = pydicom.Dataset()
    data.SOPClassUID, data.PatientName = pydicom.uid.CTImageStorage, "Private^Name"
    data.set_pixel_data(pixels, kind, 12)
    data.update(tags)
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def no_data(value):
    return [(42113, "s", 0, value, True)]


STACK = np.stack([first(FOUR), first(FOUR) // 2])
HOLED = np.where(GREY > 3000, np.nan, GREY)
FORMS = {
    "planar": (tiff(first(RGB), photometric="rgb", planarconfig="separate"), RGB),
    "tiled, big-endian": (tiff(GREY[..., 0] / 7, byteorder=">", tile=(16, 16)), GREY / 7),
    "signed": (tiff(-GREY[..., 0].astype("int16"), byteorder=">"), -1.0 * GREY),
    "white is zero": (tiff(~GREY[..., 0], photometric="miniswhite"), GREY),
    "infrared": (tiff(FOUR, photometric="rgb", extrasamples=["unspecified"]), FOUR),
    "alpha": (tiff(FOUR * np.uint16([1, 1, 1, 0]), photometric="rgb"), 0 * RGB + 65535),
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
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_gives_the_values_that_its_writer_meant(form):
    data, expected = FORMS[form]
    assert decoding.inspect(data)[:3] == expected.shape
    np.testing.assert_allclose(decoding.decode(data, expected.shape)[0], expected, rtol=1e-6)
    with pytest.raises(InputError, match="Cannot read the image"):
        decoding.decode(data[:200], expected.shape)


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
        path.write_bytes(dicom(GREY[..., 0] + row, PatientID=f"p{row // 4}"))
    with pytest.warns(UserWarning, match="40 DICOM files have their patient as their group"):
        data = dgdn.read_images(tmp_path / "in", validation=0.3)
    sides = [{int(name[4:]) // 4 for name in side.files} for side in (data.train, data.validation)]
    assert (len(sides[1]), sides[0] & sides[1]) == (3, set())
    assert not any(b"Private" in path.read_bytes() for path in (tmp_path / "cache").iterdir())
