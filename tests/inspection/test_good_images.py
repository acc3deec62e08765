"""What a run makes of its good images: products, strays, angles and resolution."""

import keras
import numpy as np
import pytest
from helpers import marked, tiny_dinov2, write_images
from PIL import Image, ImageDraw

import keras_dgdn as dgdn

GOOD, FAULTY = marked(200)[0][::2], marked(200)[0][1::2]
NEW, TRUTH, _ = marked(200, seed=1)


def flagged(run, images):
    return np.array([each.novel for each in run.predict(images)])


def striped(x):
    """Another product, whose usual look has the first one's marks all over it."""
    found = x.copy()
    found[:, ::4] = found[:, 1::4] = 255 - 250 * (x[:, ::4] > 200) - x[:, ::4] % 16 // 4
    return found


def test_each_product_is_judged_against_its_own_kind(train, tmp_path):
    write_images(tmp_path / "good", [*GOOD[:60], *striped(GOOD[60:])])
    run = train("good")
    assert [each["images"] for each in run.metrics["products"]] == [60, 40]
    assert 'id="products"' in (run.path / "report.html").read_text("utf-8")
    for images in (NEW, striped(NEW)):
        said = flagged(run, images)
        assert said[TRUTH == 1].mean() > 0.9
        assert said[TRUTH == 0].mean() <= 0.05


def test_strays_are_named_and_teach_nothing(train, tmp_path):
    write_images(tmp_path / "good", [*FAULTY[:3], *GOOD[:60]])
    for keywords in ({}, {"false_alarms": 0.05}):
        run = train("good", **keywords)
        assert {name[-7:] for name in run.metrics["strays"][:3]} == {f"00{n}.png" for n in range(3)}
        assert "good training images look faulty" in run.metrics["warnings"][0]
        assert flagged(run, NEW[TRUTH == 1]).all()


def test_several_photos_of_each_part_do_not_lower_the_threshold(rng):
    photos = rng.permutation(GOOD[:20].repeat(6, axis=0))
    photos += rng.integers(0, 2, photos.shape, "uint8")
    wide = keras.layers.Conv2D(36, 6, 2, kernel_initializer=keras.initializers.Orthogonal(seed=0))
    model = dgdn.ImageVAE((24, 24, 1), backbone=keras.Sequential([keras.Input((24, 24, 1)), wide]))
    model.fit(photos, verbose=0)
    assert model.is_novel(NEW[TRUTH == 0]).mean() <= 0.05
    assert abs(np.median(model.novelty(NEW[TRUTH == 0]))) < 2.5
    assert model.is_novel(NEW[TRUTH == 1]).all()


def test_turned_copies_are_learned_only_where_the_angle_does_not_matter(train, tmp_path):
    write_images(tmp_path / "grain", GOOD[:12])
    write_images(tmp_path / "stripes", striped(GOOD[:12]))
    grain, stripes = train("grain"), train("stripes")
    assert [each.metrics["products"][0]["turned"] for each in (grain, stripes)] == [True, False]
    assert flagged(stripes, np.rot90(striped(NEW[:10:2]), axes=(1, 2))).all()


@pytest.mark.parametrize("count", [2, 3, 9])
def test_a_few_equal_images_give_a_model_that_passes_them(train, tmp_path, count):
    x = GOOD[[0] * count]
    x[:, 0, 0, 0] = 90 + np.arange(count)
    write_images(tmp_path / "good", x)
    assert flagged(train("good"), [x[0], FAULTY[0]]).tolist() == [False, True]


@pytest.mark.parametrize(
    ("side", "radius", "keywords", "expected"),
    [(500, 80, {}, 448), (500, 230, {}, 224), (300, 50, {}, 224), (500, 80, {"size": 224}, 224)],
)
def test_a_small_part_in_a_large_file_is_read_finely(tmp_path, side, radius, keywords, expected):
    (tmp_path / "good").mkdir()
    for number in range(6):
        image = Image.new("L", (side, side), 200)
        ImageDraw.Draw(image).circle((side / 2 + 3 * number, side / 2), radius, 20 * number)
        image.save(tmp_path / "good" / f"{number}.png")
    tiny_dinov2(backbone := tmp_path / "dino")
    run = dgdn.train(tmp_path / "good", out=tmp_path / "run", backbone=backbone, **keywords)
    assert run.metrics["image_shape"][:2] == [expected, expected]
    image = Image.open(tmp_path / "good" / "0.png").convert("L")
    (result,) = run.predict(tmp_path / "good" / "0.png")
    assert result.heat.shape == (expected // 14,) * 2
    pixels = np.asarray(image.resize((expected, expected)))[None, ..., None]
    stored = dgdn.load(run.path / "model.keras", backbone=backbone).novelty(pixels)
    assert stored[0] == pytest.approx(run.predict(pixels)[0].novelty, abs=0.02)
